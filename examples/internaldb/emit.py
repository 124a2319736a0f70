"""Emits InternalDB to DATAHUB_GMS_URL (default: `haulage serve`), or to the file that is named as an argument."""

import os
import sys

import datahub.metadata.schema_classes as models
from datahub.emitter.mce_builder import make_dataset_urn
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.rest_emitter import DatahubRestEmitter
from datahub.emitter.synchronized_file_emitter import SynchronizedFileEmitter

TABLES = {
    "users": ["user_id", "email", "created_at"],
    "sessions": ["session_id", "user_id", "started_at", "duration_seconds"],
    "events": ["event_id", "session_id", "event_type", "occurred_at"],
    "aggregated_metrics": ["metric_name", "metric_value", "computed_at"],
    "revenue_summary": ["period", "revenue", "region"],
}
UPSTREAMS = {"aggregated_metrics": "PROD.CORE.raw_events", "revenue_summary": "PROD.FINANCE.raw_revenue"}
UNKNOWN_TYPE = models.SchemaFieldDataTypeClass(models.NullTypeClass())

server, token = os.environ.get("DATAHUB_GMS_URL", "http://localhost:8080"), os.environ.get("DATAHUB_GMS_TOKEN")
emitter = SynchronizedFileEmitter(sys.argv[1]) if sys.argv[1:] else DatahubRestEmitter(server, token)
for table, columns in TABLES.items():
    fields = [models.SchemaFieldClass(column, UNKNOWN_TYPE, "") for column in columns]
    schema = models.SchemaMetadataClass(
        table, "urn:li:dataPlatform:internaldb", 0, "", models.SchemalessClass(), fields
    )
    aspects = [models.DatasetPropertiesClass(name=table), schema]
    if table in UPSTREAMS:  # lineage goes on the derived table, and points at its source
        upstream = models.UpstreamClass(make_dataset_urn("snowflake", UPSTREAMS[table]), "TRANSFORMED")
        aspects.append(models.UpstreamLineageClass([upstream]))
    for mcp in MetadataChangeProposalWrapper.construct_many(make_dataset_urn("internaldb", f"mydb.{table}"), aspects):
        emitter.emit(mcp)
