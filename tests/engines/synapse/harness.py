"""The stand-in with Azurite, or with HAULAGE_TEST_SYNAPSE=synapse://user:password@host/pool?... an empty, real pool."""

from contextlib import contextmanager, nullcontext

import pytest

from tests.engines.azure.azurite import azurite
from tests.engines.sqlserver.harness import Server, SqlServer, running


class Synapse(SqlServer):
    engine, block_name, scheme = "synapse", "Synapse", "synapse"

    def create(self):
        """A real pool is paid for, so tests use the one that is named, and only while it is empty."""
        if self.server.folder:
            return super().create()
        self.name = self.server.settings["Database"]
        if self.server.is_in_use or self.tables():
            pytest.skip("this test needs another empty pool")
        self.server.is_in_use = True
        return None

    def close(self):
        if self.server.folder:
            return super().close()
        self.server.is_in_use = False
        return self.execute(*(f"DROP TABLE [{name.replace(']', ']]')}]" for name in self.tables()))


class Pool(Server):
    storage = None
    is_in_use = False

    def __call__(self, folder=None):
        if not self.storage:
            return Synapse(self)
        place = {"Container": self.storage.new_container(), "ContainerDirectory": "staged files"}
        return Synapse(self, StorageType="ADLSv2", ConnectionString=self.storage.connection_string, **place)


@contextmanager
def server():
    with running("synapse") as (settings, folder), azurite() if folder else nullcontext() as storage:
        pool = Pool(settings, folder)
        pool.storage = storage
        yield pool
