from contextlib import nullcontext
from urllib.parse import unquote

import duckdb

from tests.harness import Database


class Folder(Database):
    """Read by DuckDB, where haulage reads and writes with Arrow."""

    block_name: str

    def __init__(self, folder):
        self.path = folder / "lake"
        self.block, self.url = {self.block_name: {"ContainerDirectory": str(self.path)}}, f"{self.engine}:{self.path}"

    def execute(self, sql):
        raise NotImplementedError("files have no SQL")

    def query(self, sql):
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            return connection.execute("SET TimeZone = 'UTC'").execute(sql).fetchall()

    def tables(self):
        return {unquote(path.name) for path in self.path.glob("*") if path.is_dir()}

    def files(self, table):
        [folder] = [path for path in self.path.iterdir() if unquote(path.name) == table]
        return sorted(folder.glob("part-*"))


class Parquet(Folder):
    engine = "parquet"
    block_name = "Parquet"

    def rows(self, table):
        paths = ", ".join("'" + str(path).replace("'", "''").replace("[", "[[]") + "'" for path in self.files(table))
        return self.query(f"FROM read_parquet([{paths}], hive_partitioning = false)")


def server():
    return nullcontext(Parquet)
