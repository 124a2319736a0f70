"""The other tools, and PostgreSQL's own COPY as the floor."""

import shlex
from pathlib import Path

from benchmarks.loader.bench import PEERS, measure
from tests.engines.postgres.harness import program

_SCRIPT = Path(__file__).with_name("with_dlt.py")


def dlt(source, target, file_format):
    return measure([PEERS / "python", _SCRIPT, source.url, target.url, file_format])


def pgloader(source, target):
    def address(database):
        [block] = database.block.values()
        user = (
            "postgresql://postgres"
            if database.engine == "postgres"
            else f"mysql://{block['Username']}:{block['Password']}"
        )
        return f"{user}@127.0.0.1:{block['Port']}/{block['Database']}"

    renaming = f"ALTER SCHEMA '{source.name}' RENAME TO 'public'" if source.engine == "mysql" else ""
    Path("copy.load").write_text(f"LOAD DATABASE FROM {address(source)} INTO {address(target)} {renaming};")
    command = ["pgloader", "--dynamic-space-size", "4096", "--root-dir", Path.cwd() / "pgloader", "copy.load"]
    return measure(command, {"PGPASSWORD": target.block["PostgreSQL"]["Password"]})


def _psql(database, *arguments):
    return shlex.join([program("psql"), "-qX", "-v", "ON_ERROR_STOP=1", database.url, *arguments])


def _shell(line):
    return measure(["bash", "-o", "pipefail", "-c", line])


def pg_dump(source, target):
    return _shell(f"{shlex.join([program('pg_dump'), source.url])} | {_psql(target)}")


def _halves(source):
    [(pages,)] = source.query("SELECT pg_relation_size('lineitem') / 8192")
    return [f"SELECT * FROM lineitem WHERE ctid {side} '({pages // 2},0)'" for side in ("<", ">=")]


def _both(lines):
    return _shell(f"{lines[0]} & first=$!; {lines[1]} && wait $first")


def copy_out(source, folder):
    """The server writes each half of the table to a file, so that no client takes part."""
    return _both(
        [
            _psql(source, "-c", f"COPY ({half}) TO '{folder}/{number}' (FORMAT binary)")
            for number, half in enumerate(_halves(source))
        ]
    )


def copy_in(source, target, folder):
    columns = source.query("""SELECT attname || ' ' || format_type(atttypid, atttypmod) || ' NOT NULL' FROM pg_attribute
        WHERE attrelid = 'lineitem'::regclass AND attnum > 0 ORDER BY attnum""")
    target.execute(f"CREATE TABLE lineitem ({', '.join(column for (column,) in columns)})")
    return _both(
        [_psql(target, "-c", f"COPY lineitem FROM '{folder}/{number}' (FORMAT binary)") for number in range(2)]
    )
