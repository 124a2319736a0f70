"""A real `haulage serve` process, and the official `datahub` command."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

TOKEN = "a-token-for-tests"

# The official command asks public hosts for its latest version, and has no switch for that.
DATAHUB_LAUNCHER = """
import datahub.upgrade.upgrade as upgrade
upgrade.retrieve_version_stats = lambda *args, **kwargs: None
import json, sys
from datahub.entrypoints import datahub
for arguments in json.loads(sys.argv[1]):
    try:
        datahub(arguments)
    except SystemExit as stop:
        assert not stop.code, arguments
    print(end="\\0", flush=True)
"""


@dataclass
class Server:
    url: str
    process: subprocess.Popen


@contextmanager
def serving(home, token=""):
    environment = os.environ | {"HAULAGE_HOME": str(home), "HAULAGE_TOKEN": token}
    command = [sys.executable, "-m", "haulage", "serve", "--port", "0"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving"), line + process.stderr.read()
            yield Server(line.split()[-1], process)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with serving(home, TOKEN) as running:
        yield running.url, home


@pytest.fixture
def server(shared_server, monkeypatch):
    """The URL of a server with an empty catalog, which the environment names as the DataHub to use."""
    from haulage.catalog import open_catalog
    from haulage.catalog.writer import delete_entity

    url, home = shared_server
    with open_catalog(home / "catalog.sqlite") as catalog:
        for urn in {aspect.urn for aspect in catalog.everything()}:
            delete_entity(catalog, urn)
        catalog.connection.execute("DELETE FROM entity; DELETE FROM entity_name")
    monkeypatch.setenv("DATAHUB_GMS_URL", url)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", TOKEN)
    return url


@pytest.fixture
def served_catalog(server, shared_server):
    from haulage.catalog import open_catalog

    with open_catalog(shared_server[1] / "catalog.sqlite") as catalog:
        yield catalog


def datahub(*calls):
    """The output of each call. They share a process, because the command is slow to start."""
    command = [sys.executable, "-c", DATAHUB_LAUNCHER, json.dumps(calls)]
    environment = os.environ | {"DATAHUB_TELEMETRY_ENABLED": "false", "DATAHUB_CALLER": "tests", "PYTHONUTF8": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.split("\0")[:-1]
