"""The official Python client, unmodified, against `haulage serve`."""

from datetime import UTC, datetime

import pytest
from datahub.configuration.common import GraphError, OperationalError
from datahub.emitter.mcp import MetadataChangeProposalWrapper as Mcp
from datahub.emitter.rest_emitter import DatahubRestEmitter
from datahub.ingestion.graph.client import DataHubGraph
from datahub.ingestion.graph.config import DatahubClientConfig
from datahub.ingestion.graph.filters import RemovedStatusFilter
from datahub.ingestion.graph.openapi import RelationshipDirection
from datahub.metadata import schema_classes as models
from datahub.sdk import DataHubClient, Dataset
from datahub.sdk import FilterDsl as F
from datahub.specific.dataset import DatasetPatchBuilder

from haulage.catalog.writer import write
from tests.catalog.metadata import JOB, SOURCE, TARGET, TOPIC, VIEW, owned, removed, shop, table
from tests.server.running import TOKEN

ACCENTED = table("shop/Café 100% 😀")


@pytest.fixture
def graph(server):
    with DataHubGraph(DatahubClientConfig(server=server, token=TOKEN)) as connected:
        yield connected


def named(urn, name):
    return Mcp(entityUrn=urn, aspect=models.DatasetPropertiesClass(name=name))


@pytest.mark.parametrize("openapi", [False, True])
def test_the_emitter_singly_in_batches_and_with_patches(server, graph, openapi):
    emitter = DatahubRestEmitter(server, token=TOKEN, openapi_ingestion=openapi)
    emitter.test_connection()
    emitter.emit(named(ACCENTED, "première"))
    emitter.emit_mcps([named(ACCENTED, "deuxième"), named(SOURCE, "orders")])
    emitter.emit_mcps(DatasetPatchBuilder(ACCENTED).add_custom_property("branch", "main").build())
    assert set(graph.get_urns_by_filter()) == {ACCENTED, SOURCE}
    latest = graph.get_aspect(ACCENTED, models.DatasetPropertiesClass)
    assert (latest.name, latest.customProperties) == ("deuxième", {"branch": "main"})
    assert graph.get_aspect(ACCENTED, models.DatasetPropertiesClass, version=1).name == "première"
    emitter.emit(Mcp(entityUrn=SOURCE, changeType="DELETE", aspectName="datasetKey"))
    assert (graph.exists(ACCENTED), graph.exists(SOURCE)) == (True, False)


@pytest.mark.parametrize("openapi", [False, True])
def test_a_bad_batch_is_refused_whole_with_the_right_form(server, graph, openapi):
    emitter = DatahubRestEmitter(server, token=TOKEN, openapi_ingestion=openapi)
    with pytest.raises(OperationalError, match=r"urn:li:dataset:\(urn:li:dataPlatform:PLATFORM,NAME,ENV\)"):
        emitter.emit_mcps([named(SOURCE, "orders"), named("urn:li:dataset:(internaldb,users,PROD)", "users")])
    assert not graph.exists(SOURCE)


def test_a_legacy_event(graph):
    snapshot = models.DatasetSnapshotClass(ACCENTED, [models.DatasetPropertiesClass(name="é")])
    graph.emit(models.MetadataChangeEventClass(snapshot))
    assert graph.get_entity_semityped(ACCENTED)["datasetProperties"].name == "é"


def test_reads(graph, served_catalog):
    write(served_catalog, [*shop(), owned(SOURCE, "finance")])
    assert [field.fieldPath for field in graph.get_schema_metadata(TARGET).fields] == ["total", "customer", "note"]
    assert graph.get_tags(TARGET) is None
    assert list(graph.get_entity_raw(SOURCE, ["ownership"])["aspects"]) == ["ownership"]
    batch = graph.get_entities("dataset", [SOURCE, table("absent")], ["ownership"], with_system_metadata=True)
    assert [found["ownership"][0].owners[0].owner for found in batch.values()] == ["urn:li:corpuser:finance"]
    assert graph.list_all_entity_urns("dataJob", 0, 10) == [JOB]
    related = graph.get_related_entities(VIEW, ["DownstreamOf"], RelationshipDirection.INCOMING)
    assert [entity.urn for entity in related] == [TOPIC]
    related = graph.get_related_entities(JOB, ["Produces"], RelationshipDirection.OUTGOING)
    assert [entity.urn for entity in related] == [TARGET]


def test_filters_and_paging(graph, served_catalog):
    write(served_catalog, [*shop(), removed(TOPIC)])
    assert sorted(graph.get_urns_by_filter(entity_types=["dataset"], batch_size=1)) == sorted([SOURCE, TARGET, VIEW])
    assert list(graph.get_urns_by_filter(platform="duckdb", env="PROD")) == [TARGET]
    assert list(graph.get_urns_by_filter(query="amount")) == [SOURCE]
    assert list(graph.get_urns_by_filter(status=RemovedStatusFilter.ONLY_SOFT_DELETED)) == [TOPIC]
    with pytest.raises(GraphError, match="cannot filter by rowCount"):
        list(graph.get_urns_by_filter(extraFilters=[{"field": "rowCount", "values": ["1"]}]))


def test_time_series_and_deletes(graph):
    graph.emit_mcps([Mcp(entityUrn=SOURCE, aspect=models.DatasetProfileClass(n * 1000, rowCount=n)) for n in (1, 3, 2)])
    assert graph.get_latest_timeseries_value(SOURCE, models.DatasetProfileClass, {}).rowCount == 3
    assert graph.get_latest_timeseries_value(SOURCE, models.DatasetProfileClass, {"rowCount": "2"}).rowCount == 2
    assert graph.hard_delete_timeseries_aspect(SOURCE, "datasetProfile", datetime.fromtimestamp(3, UTC), None) == 1
    graph.emit(Mcp(entityUrn=SOURCE, aspect=models.GlobalTagsClass([models.TagAssociationClass("urn:li:tag:old")])))
    assert graph.delete_references_to_urn("urn:li:tag:old")[0] == 1
    assert graph.get_tags(SOURCE).tags == []
    graph.soft_delete_entity(SOURCE)
    assert (graph.exists(SOURCE), list(graph.get_urns_by_filter())) == (True, [])
    assert graph.hard_delete_entity(SOURCE) == (2, 2)
    assert not graph.exists(SOURCE)


@pytest.mark.filterwarnings("ignore")
def test_datahub_client_entities_search_and_lineage(server):
    client = DataHubClient(server=server, token=TOKEN)
    raw, clean, report = (
        Dataset(platform="postgres", name=name, schema=[("id", "int"), ("total", "int")], description=f"The {name}")
        for name in ("raw", "clean", "report")
    )
    client.entities.create(raw)
    client.entities.upsert(clean)
    client.entities.upsert(report)
    client.lineage.add_lineage(upstream=raw.urn, downstream=clean.urn, column_lineage=True)
    client.lineage.add_lineage(upstream=clean.urn, downstream=report.urn, column_lineage={"total": ["id"]})

    assert client.entities.get(clean.urn).description == "The clean"
    wanted = F.and_(F.platform("postgres"), F.entity_type("dataset"), F.env("PROD"))
    assert list(client.search.get_urns(query="report", filter=wanted)) == [report.urn]
    found = client.lineage.get_lineage(source_urn=report.urn, max_hops=3, count=1)
    assert [(each.description, each.hops, each.platform) for each in found] == [
        ("The clean", 1, "postgres"),
        ("The raw", 2, "postgres"),
    ]
    found = client.lineage.get_lineage(source_urn=raw.urn, source_column="id", direction="downstream", max_hops=2)
    assert [step.column_name for step in found[-1].paths] == ["id", "id", "total"]
    assert len(client.lineage.get_lineage(source_urn=raw.urn, direction="downstream")) == 1
    client.entities.delete(report.urn)
    assert report.urn not in list(client.search.get_urns())
