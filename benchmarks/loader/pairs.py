"""Every pair of the local engines on several shapes, through the Python API. Each result is verified."""

import time
from contextlib import ExitStack

import haulage
from benchmarks.loader.bench import print_row, require
from benchmarks.loader.routes import fill_small
from tests.harness import LOCAL_ENGINES, job


def _table(columns, rows_at_scale_1, key="ALTER TABLE t ADD PRIMARY KEY (id)"):
    def fill(bench, database):
        rows = max(int(rows_at_scale_1 * bench.arguments.scale), 1)
        database.execute(f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, {rows}) i; {key}; ANALYZE t")

    return fill


def sparse_columns(count):
    values = ("i", "md5(i::text)::varchar(32)", "(i / 7.0)::numeric(12,2)", "date '2020-01-01' + i % 999")
    return "i AS id, " + ", ".join(
        f"CASE WHEN i % 20 = {number % 20} THEN {values[number % 4]} END AS c{number}" for number in range(count - 1)
    )


SHAPES = {
    "tpch": lambda bench, database: bench.haulage(
        bench.lineitem_file, database, tables=[{"Name": "lineitem", "Key": "l_orderkey, l_linenumber"}]
    ),
    "sparse": _table(sparse_columns(200), 500_000),
    "text": _table(
        "i AS id, repeat(md5(i::text), 60) AS body, jsonb_build_object('id', i, 'tags', ARRAY[md5(i::text), 'x']) AS document",
        300_000,
    ),
    "uuid": _table(
        "md5(i::text)::uuid AS id, timestamptz '2024-01-01' + i * interval '1.000001 s' AS at, i % 7 = 0 AS flag",
        3_000_000,
    ),
    "keyless": _table(
        "i % 1000 AS sensor, i / 3.0::float8 AS reading, 'status ' || i % 5 AS status", 6_000_000, key="SELECT"
    ),
    "small": lambda bench, database: fill_small(database),
    "tiny": _table("i AS id", 0),
}


def _timed(call, document):
    started = time.perf_counter()
    result = call(document)
    require(result.ok, result.errors or "verify found a difference")
    return time.perf_counter() - started, result


def all_pairs(bench):
    for shape in bench.arguments.shape or SHAPES:
        with ExitStack() as stack:
            sources = {engine: stack.enter_context(bench.database(engine)) for engine in LOCAL_ENGINES}
            SHAPES[shape](bench, sources["postgres"])
            rows = [
                _timed(haulage.run, job(sources["postgres"], sources[engine]))[1].rows for engine in LOCAL_ENGINES[1:]
            ][-1]
            print(f"\n{shape}, {rows:,} rows: seconds to copy, with keys / to verify\n")
            print_row("From, to", *LOCAL_ENGINES, is_header=True)
            for name, source in sources.items():
                cells = []
                for engine in LOCAL_ENGINES:
                    with bench.database(engine) as target:
                        cells.append(
                            " / ".join(
                                f"{_timed(call, job(source, target))[0]:.2f}" for call in (haulage.run, haulage.verify)
                            )
                        )
                print_row(name, *cells)
