import json
import os
from pathlib import Path

import pytest
from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.ingestion.source.file import read_metadata_file
from datahub.metadata.schema_classes import MetadataChangeEventClass

from haulage.catalog.proposals import Proposal
from tests.catalog.metadata import SOURCE, properties, shop, store, stored

MCP = {"entityUrn": SOURCE, "aspectName": "datasetProperties", "aspect": {"json": {"name": "café"}}}


def aspects_in(path):
    """As the SDK's own reader sees them, the last value winning."""
    found = {}
    for record in read_metadata_file(Path(path)):
        is_event = isinstance(record, MetadataChangeEventClass)
        for mcp in MetadataChangeProposalWrapper.construct_many(
            record.proposedSnapshot.urn if is_event else record.entityUrn,
            record.proposedSnapshot.aspects if is_event else [record.aspect],
        ):
            value = mcp.aspect.to_obj()
            event = json.dumps(value, sort_keys=True) if mcp.aspect.ASPECT_TYPE == "timeseries" else None
            found[mcp.entityUrn, mcp.aspectName, event] = value
    return found


def test_every_sample_exports_again_with_equal_aspects(samples, haulage, monkeypatch, tmp_path):
    files = sorted((samples / "datahub").glob("*.json"))
    assert files
    for file in files:
        monkeypatch.setenv("HAULAGE_HOME", str(tmp_path / file.stem))
        assert haulage("import", file).status == haulage("export", "out.json").status == 0
        assert aspects_in("out.json") == aspects_in(file), file.name


def test_an_export_imports_into_an_equal_catalog(haulage, monkeypatch):
    store(*shop(), properties(SOURCE), Proposal(SOURCE, "datasetProfile", {"timestampMillis": 1, "rowCount": 5}))
    assert haulage("export", "first.json", "--json").json["aspects"] == len(aspects_in("first.json")) == len(shop()) + 2
    monkeypatch.setenv("HAULAGE_HOME", "second")
    haulage("import", "first.json")
    haulage("export", "second.json")
    assert Path("second.json").read_bytes() == Path("first.json").read_bytes()


def test_a_legacy_event_is_read_and_comes_out_as_proposals(haulage):
    aspects = [{"com.linkedin.pegasus2avro.common.Status": {"removed": False}}]
    snapshot = {"com.linkedin.pegasus2avro.metadata.snapshot.DatasetSnapshot": {"urn": SOURCE, "aspects": aspects}}
    Path("in.json").write_text(json.dumps([{"proposedSnapshot": snapshot}, MCP]), encoding="utf-8-sig")
    assert haulage("import", "in.json").status == haulage("export", "out.json").status == 0
    assert [mcp["aspectName"] for mcp in json.loads(Path("out.json").read_bytes())] == ["datasetProperties", "status"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps([MCP, MCP])[:-20].encode(), "Not valid JSON"),
        (json.dumps(MCP).encode(), "JSON array"),
        (json.dumps([MCP]).encode("utf-16"), "not UTF-8"),
        (json.dumps([MCP, MCP | {"entityType": "chart"}]).encode(), "entityType is chart"),
        (json.dumps([MCP, 7]).encode(), "entityUrn"),
        (json.dumps([MCP]).replace('"name"', f'"x": {"[" * 300}{"]" * 300}, "name"').encode(), "nested deeper"),
    ],
)
def test_a_bad_file_imports_nothing(haulage, content, cause):
    Path("in.json").write_bytes(content)
    outcome = haulage("import", "in.json")
    assert (outcome.status, stored(SOURCE, "datasetProperties")) == (2, None)
    assert cause in outcome.err


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe and a link")
def test_an_export_replaces_neither_a_device_nor_a_link(haulage):
    os.mkfifo("pipe")
    assert (haulage("export", "pipe").status, Path("pipe").is_fifo()) == (2, True)
    Path("link.json").symlink_to("real.json")
    haulage("export", "link.json")
    assert json.loads(Path("real.json").read_bytes()) == []
