import itertools
import shutil
import subprocess
import time

import pymysql

from tests.harness import Database, free_port, missing, running, unprivileged_user

PASSWORD = "my-s3cret"
_FAST = (
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-buffer-pool-size=256M",
    "--innodb-flush-method=nosync",
    "--debug-no-sync",
)


def program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or missing("MariaDB", "apt-get install mariadb-server, or put mariadbd on the PATH")


class Server:
    def __init__(self, folder, settings):
        self.folder, self.port, self.settings = folder, free_port(), settings
        self._numbers, self.program = itertools.count(), program("mariadbd")
        self._common = ["--no-defaults", f"--datadir={folder / 'data'}", *settings]
        if user := unprivileged_user():
            shutil.chown(folder, user)
            self._common.append(f"--user={user}")
        install = [program("mariadb-install-db"), *self._common, "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        (folder / "init.sql").write_text(
            f"GRANT ALL ON *.* TO tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;"
        )

    def start(self):
        own = [f"--port={self.port}", "--bind-address=127.0.0.1", "--skip-name-resolve", "--max-allowed-packet=64M"]
        own += [
            f"--{option}={self.folder / name}"
            for option, name in (("socket", "socket"), ("init-file", "init.sql"), ("log-error", "log"))
        ]
        self.process = subprocess.Popen([self.program, *self._common, *own], stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            try:
                return self.connect().close()
            except pymysql.OperationalError:
                time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text())

    def stop(self):
        self.process.kill()
        self.process.wait()

    def connect(self, database=None):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            database=database,
            user="tester",
            password=PASSWORD,
            autocommit=True,
            ssl_disabled=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT'",
        )

    def __call__(self, folder=None, name=None):
        return MySql(self, name or f"db{next(self._numbers)}")


class MySql(Database):
    engine = "mysql"

    def __init__(self, server, name):
        self.server, self.name = server, name
        with server.connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        settings = {"Server": "127.0.0.1", "Port": server.port, "Database": name, "Username": "tester"}
        self.block = {"MySQL": settings | {"Password": PASSWORD}}
        self.url = f"mysql://tester:{PASSWORD}@127.0.0.1:{server.port}/{name}"

    def connect(self):
        return self.server.connect(self.name)

    def execute(self, sql):
        self.query(sql)

    def query(self, sql):
        with self.connect() as connection, connection.cursor() as cursor:
            if "\\" in sql:  # MySQL cannot open a table with a quote in a check under this mode
                cursor.execute("SET sql_mode = concat(@@sql_mode, ',NO_BACKSLASH_ESCAPES')")
            cursor.execute(sql)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                pass
            return rows

    def client(self, script):
        login = ["--no-defaults", "-h127.0.0.1", f"-P{self.server.port}", "-utester", f"-p{PASSWORD}"]
        subprocess.run(
            [program("mariadb"), *login, "--default-character-set=utf8mb4", self.name], input=script, check=True
        )

    def rows(self, table):
        """A FLOAT's own text has only six digits."""
        quoted = '"' + table.replace('"', '""') + '"'
        columns = [('"' + row[0].replace('"', '""') + '"', row[1]) for row in self.query(f"SHOW COLUMNS FROM {quoted}")]
        return self.query(
            f"SELECT {', '.join(name + ' + 0e0' * (type == 'float') for name, type in columns)} FROM {quoted}"
        )

    def tables(self):
        return {name for name, kind in self.query("SHOW FULL TABLES") if kind == "BASE TABLE"}

    def close(self):
        self.execute(f"SET foreign_key_checks = 0; DROP DATABASE {self.name}")


def server(settings=_FAST):
    return running(lambda folder: Server(folder, settings))
