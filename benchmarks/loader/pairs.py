"""Every pair of the local engines on several shapes. Each result is verified."""

import time
from contextlib import ExitStack

import haulage
from benchmarks.loader.bench import HAULAGE, measure, print_row, require
from benchmarks.loader.routes import fill_small
from tests.harness import LOCAL_ENGINES, job

_TPCH_KEYS = {
    "lineitem": "l_orderkey, l_linenumber",
    "orders": "o_orderkey",
    "partsupp": "ps_partkey, ps_suppkey",
    **{
        table: f"{table[0]}_{stem}key" for table, stem in (("part", "part"), ("customer", "cust"), ("supplier", "supp"))
    },
    **{table: f"{table[0]}_{table}key" for table in ("nation", "region")},
}


def _tpch(bench, database):
    tables = [{"Name": name, "Key": key} for name, key in _TPCH_KEYS.items()]
    bench.haulage(bench.tpch(bench.arguments.scale, _TPCH_KEYS), database, tables=tables)
    database.execute("VACUUM FREEZE")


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
    "tpch": _tpch,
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
# For each shape with a large keyed table: that table, and a change to one of its values.
_CHANGES = {
    "tpch": ("lineitem", "l_tax = l_tax + 1"),
    "sparse": ("t", "c0 = -1"),
    "text": ("t", "body = 'old'"),
    "uuid": ("t", "flag = NOT flag"),
}


def _by_command(bench, command, source, target, **options):
    return measure([*HAULAGE, command, bench.job_file(source, target, **options)]).seconds


def _by_api(bench, command, source, target, **options):
    started = time.perf_counter()
    result = getattr(haulage, command)(job(source, target, **options))
    require(result.ok, result.errors or "verify found a difference")
    return time.perf_counter() - started


INTERFACES = {"command": _by_command, "api": _by_api}


def _stale_copy(bench, stack, postgres, shape):
    """One row in a hundred is missing, and another is different."""
    table, change = _CHANGES[shape]
    bench.haulage(postgres, stale := stack.enter_context(bench.database("postgres")))
    stale.execute(f"""SELECT setseed(0); DELETE FROM {table} WHERE random() < 0.01;
        UPDATE {table} SET {change} WHERE random() < 0.01""")
    return stale


def _time_pair(bench, source, engine, stale):
    timed = INTERFACES[bench.arguments.interface]
    with bench.database(engine) as target:
        bench.settle()
        seconds = [timed(bench, command, source, target) for command in ("run", "verify")]
        if stale:
            _by_api(bench, "run", stale, target, ExistingTables="Truncate")
            seconds += [timed(bench, "run", source, target, DataCopyingMode=mode) for mode in ("Delta", "Sync")]
            _by_api(bench, "verify", source, target)
    return seconds


def all_pairs(bench):
    arguments = bench.arguments
    targets = arguments.target or LOCAL_ENGINES
    for shape in arguments.shape or SHAPES:
        with ExitStack() as stack:
            SHAPES[shape](bench, postgres := stack.enter_context(bench.database("postgres")))
            [(rows,)] = postgres.query(
                "SELECT " + " + ".join(f"(SELECT count(*) FROM {table})" for table in postgres.tables())
            )
            stale = _stale_copy(bench, stack, postgres, shape) if arguments.changes and shape in _CHANGES else None
            print(
                f"\n{shape}, {rows:,} rows: seconds to copy, with keys / to verify{' / Delta / Sync' * bool(stale)}\n"
            )
            print_row("From, to", *targets, "Rows a second", is_header=True)
            for name in arguments.source or LOCAL_ENGINES:
                with bench.database(name) as source:
                    if name != "postgres":
                        bench.haulage(postgres, source)
                    origin = postgres if name == "postgres" else source
                    cells = [_time_pair(bench, origin, engine, stale) for engine in targets]
                rates = [f"{rows / pick(cell[0] for cell in cells):,.0f}" for pick in (max, min)]
                print_row(name, *(" / ".join(f"{one:.2f}" for one in cell) for cell in cells), " to ".join(rates))
