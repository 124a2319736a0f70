import itertools
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.harness import Database, free_port, missing, running, unprivileged_user

PASSWORD = "pg-s3cret/@'x"
_FAST = ("fsync=off", "full_page_writes=off", "autovacuum=off")


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb:
        missing("PostgreSQL", "apt-get install postgresql, or put initdb on the PATH")
    return str(Path(initdb).resolve().with_name(name))


class Server:
    def __init__(self, folder, settings):
        self.folder, self.port, self.settings = folder, free_port(), settings
        self._numbers = itertools.count()
        if user := unprivileged_user():
            shutil.chown(folder, user)
        (folder / "password").write_text(PASSWORD)
        self._run("initdb", "-U", "postgres", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--locale=C.UTF-8", "-N")

    def _run(self, name, *arguments):
        command = [program(name), "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=unprivileged_user(), check=True, stdout=subprocess.DEVNULL)

    def start(self):
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *self.settings)
        self._run("pg_ctl", "-w", "-l", "log", "-o", " ".join(f"-c {setting}" for setting in settings), "start")

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def connect(self, database="postgres"):
        return psycopg.connect(
            host="127.0.0.1", port=self.port, dbname=database, user="postgres", password=PASSWORD, autocommit=True
        )

    def __call__(self, folder=None):
        return Postgres(self, f"db{next(self._numbers)}")


class Postgres(Database):
    engine = "postgres"

    def __init__(self, server, name):
        self.server, self.name = server, name
        with server.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        settings = {"Server": "127.0.0.1", "Port": server.port, "Database": name, "Username": "postgres"}
        self.block = {"PostgreSQL": settings | {"Password": PASSWORD}}
        self.url = f"postgresql://postgres:pg-s3cret%2F%40%27x@127.0.0.1:{server.port}/{name}"

    def connect(self):
        connection = self.server.connect(self.name)
        connection.execute("SET TimeZone = 'UTC'")
        return connection

    def execute(self, sql):
        with self.connect() as connection:
            connection.execute(sql)

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def psql(self, *arguments, script=None):
        command = [program("psql"), "-qX", "-v", "ON_ERROR_STOP=1", "-d", self.url, *arguments]
        subprocess.run(command, input=script, check=True, stdout=subprocess.DEVNULL)

    def tables(self):
        return {name for (name,) in self.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}

    def close(self):
        with self.server.connect() as connection:
            connection.execute(f"DROP DATABASE {self.name} WITH (FORCE)")


def server(settings=_FAST):
    return running(lambda folder: Server(folder, settings))
