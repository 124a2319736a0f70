"""Hits running copies with kills, dropped connections and full disks at random moments.

    python -m tests.faults.fault_run [ROUNDS] [SEED]

After each fault the target must hold the old tables or the whole new ones, and after --resume the new ones.
"""

import faulthandler
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path

import psutil

import haulage
from tests.harness import job

TARGETS = ("postgres", "mysql", "sqlite", "parquet")
FAULTS = ("kill", "interrupt", "drop", "disk")
ROWS = 12_000
_HUNG_SECONDS = 60
_SCHEMA = f"""
    CREATE TABLE account (id int PRIMARY KEY, version int, note text); CREATE TABLE entry (id int PRIMARY KEY
        REFERENCES account, version int);
    INSERT INTO account SELECT i, 0, repeat(md5(i::text), 4) FROM generate_series(1,
        {ROWS}) i; INSERT INTO entry SELECT id, 0 FROM account"""
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["haulage.api", *(f"haulage.engines.{name}.engine" for name in ("postgres", "mysql", "sqlite", "files")), __name__]
)


def _run(document, environment, folder, file_limit, started):
    os.environ.update(environment)
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.register(signal.SIGUSR1)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, resource.RLIM_INFINITY))
    try:
        started.set()
        os._exit(0 if haulage.run(document, resume=True).ok else 1)
    except (haulage.HaulageError, OSError, KeyboardInterrupt):
        os._exit(1)


def _drop_connections(database):
    if database.engine == "postgres":
        database.query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() "
            "AND application_name = 'haulage'"
        )
        return
    for (number,) in database.query(
        "SELECT id FROM information_schema.processlist WHERE db = database() AND id <> connection_id()"
    ):
        with suppress(Exception):  # it may have ended
            database.execute(f"KILL {number}")


def _limit_server_files(database, size):
    """A write beyond the limit fails as on a full disk. The limit is set on each of the server's processes for that database."""
    if database.engine == "postgres":
        rows = database.query(
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'haulage'"
        )
        processes = [pid for (pid,) in rows]
    else:
        processes = [database.server.process.pid]
    for pid in processes:
        with suppress(psutil.Error):
            psutil.Process(pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


def _versions(target):
    """For each table, the one version that all its rows have."""
    found = {}
    for table in ("account", "entry"):
        rows = target.rows(table)
        assert sorted(row[0] for row in rows) == [*range(1, ROWS + 1)], f"{table} lost or doubled rows"
        [found[table]] = {row[1] for row in rows}
    return found


class FaultRun:
    def __init__(self, source, target, generator):
        self.source, self.target, self.random = source, target, generator
        self.version = 0
        source.execute(_SCHEMA)
        self.seconds = [self._attempt(self._job("Replace"), None)[1] for _ in range(2)][-1]

    def _job(self, mode):
        options = {"DataCopyingMode": mode} if mode == "Sync" else {"ExistingTables": mode}
        return job(self.source, self.target, TableSlices=6, Workers=2, **options)

    def _attempt(self, document, fault):
        """Returns the run's exit code and its seconds."""
        is_server, started = self.target.engine in ("postgres", "mysql"), _PROCESSES.Event()
        size = self.random.randrange(1_000, 1_500_000 if self.target.engine != "parquet" else 60_000)
        limit = size if fault == "disk" and not is_server else None
        process = _PROCESSES.Process(
            target=_run, args=(document, {"HAULAGE_HOME": os.environ["HAULAGE_HOME"]}, Path.cwd(), limit, started)
        )
        process.start()
        started.wait()
        began = time.monotonic()
        process.join(self.random.uniform(0, 1.2 * self.seconds) if fault else None)
        if process.is_alive() and fault in ("kill", "interrupt"):
            os.kill(process.pid, signal.SIGKILL if fault == "kill" else signal.SIGINT)
        elif fault == "drop":
            _drop_connections(self.target if is_server and self.random.random() < 0.6 else self.source)
        elif fault == "disk" and is_server:
            _limit_server_files(self.target, size)
            process.join(1)
            self.target.server.stop()  # a server that cannot write its log stops by itself
            self.target.server.start()
        process.join(_HUNG_SECONDS)
        if process.is_alive():
            os.kill(process.pid, signal.SIGUSR1)  # prints where each thread stands
            process.join(1)
            process.kill()
            raise AssertionError(f"The run hangs after the fault {fault}.")
        return process.exitcode, time.monotonic() - began

    def round(self, fault):
        """Returns what the target held after the fault."""
        old, self.version = self.version, self.version + 1
        self.source.execute(f"UPDATE account SET version = {self.version}; UPDATE entry SET version = {self.version}")
        document = self._job(self.random.choice(["Replace", "Replace", "Truncate", "Sync"]))
        exit_code, _ = self._attempt(document, fault)
        held = {*_versions(self.target).values()}
        # Two folders cannot be exchanged in one step: for an instant, one is new and the other is not yet.
        assert held <= {old, self.version} and (len(held) == 1 or self.target.engine == "parquet"), (fault, held)
        assert exit_code or held == {self.version}, "the run claimed success"
        for _ in range(100):
            try:
                result = haulage.run(document, resume=True, verify=True)
                break
            except haulage.UsageError as error:  # a server takes a moment to notice that its client has died
                assert "Another haulage run" in str(error)
                time.sleep(0.1)
        assert result.ok, (fault, result.errors)
        assert {*_versions(self.target).values()} == {self.version}
        assert self.target.tables() == {"account", "entry"}
        return "old" if held == {old} else "new" if not exit_code else "new, though the run was cut short"


def fault_run(engine, rounds, seed):
    """On servers of its own, since it stops them."""
    generator = random.Random(f"{engine} {seed}")
    durable = {"postgres": [("autovacuum=off", "fsync=off")]}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        source, target = (
            stack.enter_context(import_module(f"tests.engines.{name}.harness").server(*durable.get(name, ())))(folder)
            for name in ("postgres", engine)
        )
        run = FaultRun(source, target, generator)
        faults = [FAULTS[number % len(FAULTS)] for number in range(rounds)]
        return Counter((fault, run.round(fault)) for fault in faults)


if __name__ == "__main__":
    total, seed = int(sys.argv[1]) if sys.argv[1:] else 200, int(sys.argv[2]) if sys.argv[2:] else 0
    with tempfile.TemporaryDirectory() as home:
        os.environ["HAULAGE_HOME"] = home
        os.chdir(home)
        for name in TARGETS:
            for (fault, outcome), count in sorted(fault_run(name, total // len(TARGETS), seed).items()):
                print(f"{name:9} {fault:10} {count:4}  {outcome}", flush=True)
