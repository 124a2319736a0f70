"""The official `datahub` command against `haulage serve`, and with haulage's plugins."""

import json
from pathlib import Path

import yaml

from tests.catalog.metadata import SOURCE, stored, table
from tests.server.running import TOKEN, datahub


def test_check_put_get_exists_search_and_delete(server, served_catalog):
    Path("aspect.json").write_text('{"description": "All orders"}')
    config, _, got, exists, found, _, still_exists = datahub(
        ["check", "server-config"],
        ["put", "--urn", SOURCE, "--aspect", "datasetProperties", "-d", "aspect.json"],
        ["get", "--urn", SOURCE],
        ["exists", "--urn", SOURCE],
        ["search", "orders"],
        ["delete", "--platform", "postgres", "--hard", "--force"],
        ["exists", "--urn", SOURCE],
    )
    assert "'noCode': 'true'" in config
    assert json.loads(got)["datasetProperties"] == {"description": "All orders"}
    assert SOURCE in found
    assert (exists.strip(), still_exists.strip(), served_catalog.exists(SOURCE)) == ("true", "false", False)


def ingest_call(tables, sink, **stateful):
    name = f"{sink['type']}-{tables}"
    Path(f"{name}.assets.yml").write_text(yaml.safe_dump({"platform": "postgres", "tables": list(tables)}))
    config = {"path": f"{name}.assets.yml", "stateful_ingestion": {"enabled": True, **stateful}}
    recipe = {"pipeline_name": "p", "source": {"type": "haulage-assets", "config": config}, "sink": sink}
    Path(f"{name}.yml").write_text(yaml.safe_dump(recipe))
    return ["ingest", "-c", f"{name}.yml"]


def test_stateful_ingestion_through_the_server_and_through_the_plugins(server, served_catalog):
    rest, plugin = {"type": "datahub-rest", "config": {"server": server, "token": TOKEN}}, {"type": "haulage-catalog"}
    datahub(
        *(ingest_call(tables, rest) for tables in ("ab", "a")),
        *(ingest_call(tables, plugin, state_provider=plugin) for tables in ("cd", "c")),
    )
    assert [served_catalog.aspect(table(name), "status").value["removed"] for name in "ab"] == [False, True]
    assert [stored(table(name), "status")["removed"] for name in "cd"] == [False, True]
