"""Sends a run's record to the DataHub sink that its job names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from datahub.ingestion.api.common import PipelineContext, RecordEnvelope
from datahub.ingestion.api.sink import NoopWriteCallback
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig

from haulage import runs
from haulage.catalog.run_aspects import run_proposals
from haulage.errors import HaulageError
from haulage.sources.emit import as_mcp
from haulage.sources.lookup import CATALOG_PLUGIN
from haulage.sources.recipe import find_sink
from haulage.sources.remote import RemoteCatalog, connect
from haulage.sources.secrets import hide_secrets


def _find(sink: runs.Sink) -> tuple[Any, Any]:
    hide_secrets(sink.config)
    return find_sink(sink.type, sink.config, "Lineage.config")


@contextmanager
def server_of(sink: runs.Sink) -> Iterator[DataHubGraph | None]:
    """None for a sink that cannot be read, like `file`."""
    _, settings = _find(sink)
    if isinstance(settings, DatahubClientConfig):
        with connect(settings) as graph:
            yield graph
    else:
        yield None


def send(record: runs.RunRecord, sink: runs.Sink) -> None:
    if sink.type == CATALOG_PLUGIN:
        runs.leave(record)
        return
    with server_of(sink) as graph:
        mcps = [as_mcp(proposal) for proposal in run_proposals(record, RemoteCatalog(graph) if graph else None)]
        if graph:
            graph.emit_mcps(mcps)
            return
    sink_class, _ = _find(sink)
    with sink_class.create(sink.config, PipelineContext(record["id"])) as opened:
        for mcp in mcps:
            opened.write_record_async(RecordEnvelope(mcp, {}), NoopWriteCallback())
    if failures := opened.get_report().failures:
        raise HaulageError(f"The {sink.type} sink failed: {next(iter(failures))}")
