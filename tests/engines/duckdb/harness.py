from contextlib import nullcontext

import duckdb

from tests.harness import Database


class DuckDb(Database):
    engine = "duckdb"

    def __init__(self, folder):
        self.path = folder / "shop.duckdb"
        self.block, self.url = {"DuckDB": {"Path": str(self.path)}}, str(self.path)

    def execute(self, sql):
        self.query(sql)

    def query(self, sql):
        with duckdb.connect(self.path, config={"autoinstall_known_extensions": False}) as connection:
            return connection.execute("SET TimeZone = 'UTC'").execute(sql).fetchall()

    def tables(self):
        rows = (
            self.query("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'")
            if self.path.exists()
            else []
        )
        return {name for (name,) in rows}


def server():
    return nullcontext(DuckDb)
