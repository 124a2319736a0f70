import sqlite3
from contextlib import closing, nullcontext

from tests.harness import Database


class Sqlite(Database):
    engine = "sqlite"

    def __init__(self, folder):
        self.path = folder / "shop.sqlite"
        self.block, self.url = {"SQLite": {"Path": str(self.path)}}, str(self.path)

    def connect(self):
        return closing(sqlite3.connect(self.path, isolation_level=None))

    def execute(self, sql):
        with self.connect() as connection:
            connection.executescript(sql)

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def tables(self):
        rows = self.query("SELECT name FROM sqlite_master WHERE type = 'table'") if self.path.exists() else []
        return {name for (name,) in rows if not name.startswith("sqlite_")}


def server():
    return nullcontext(Sqlite)
