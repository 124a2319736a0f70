"""InternalDB as a DataHub source, which teams configure in a recipe."""

import datahub.metadata.schema_classes as models
from datahub.configuration.common import AllowDenyPattern, ConfigModel
from datahub.emitter.mce_builder import make_data_platform_urn, make_dataset_urn
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.ingestion.api.decorators import config_class, platform_name
from datahub.ingestion.api.source import Source, SourceReport

# A real source would ask the system: each table's columns, and the Snowflake table that it is made from.
TABLES = {
    "users": (["user_id", "email", "created_at"], None),
    "sessions": (["session_id", "user_id", "started_at", "duration_seconds"], None),
    "events": (["event_id", "session_id", "event_type", "occurred_at"], None),
    "aggregated_metrics": (["metric_name", "metric_value", "computed_at"], "PROD.CORE.raw_events"),
    "revenue_summary": (["period", "revenue", "region"], "PROD.FINANCE.raw_revenue"),
}


class InternalDbConfig(ConfigModel):
    database: str
    env: str = "PROD"
    table_pattern: AllowDenyPattern = AllowDenyPattern.allow_all()


@platform_name("InternalDB", id="internaldb")
@config_class(InternalDbConfig)
class InternalDbSource(Source):
    def __init__(self, config, ctx):
        super().__init__(ctx)
        self.config = config
        self.report = SourceReport()

    def get_workunits_internal(self):
        for table in filter(self.config.table_pattern.allowed, TABLES):
            urn = make_dataset_urn("internaldb", f"{self.config.database}.{table}", self.config.env)
            for aspect in self.aspects(table, *TABLES[table]):
                yield MetadataChangeProposalWrapper(entityUrn=urn, aspect=aspect).as_workunit()

    def aspects(self, table, columns, upstream):
        yield models.DatasetPropertiesClass(name=table)
        unknown_type = models.SchemaFieldDataTypeClass(models.NullTypeClass())
        fields = [models.SchemaFieldClass(column, unknown_type, "") for column in columns]
        platform = make_data_platform_urn("internaldb")
        yield models.SchemaMetadataClass(table, platform, 0, "", models.SchemalessClass(), fields)
        if upstream:
            urn = make_dataset_urn("snowflake", upstream, self.config.env)
            yield models.UpstreamLineageClass([models.UpstreamClass(urn, "TRANSFORMED")])

    def get_report(self):
        return self.report
