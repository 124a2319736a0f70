"""Verify, Delta and Sync beside a full copy; memory on long rows; the cost of lineage and of starting."""

import statistics
import sys

from benchmarks.loader.bench import HAULAGE, measure, median, print_row, require
from benchmarks.loader.routes import fill_small
from tests.harness import LOCAL_ENGINES

_HIGHEST_PERCENT = "l_orderkey > (SELECT max(l_orderkey) * 0.99 FROM lineitem)"


def verify_delta_sync(bench):
    print_row(
        "PostgreSQL to",
        "Copy",
        "Verify / copy",
        "Copy / Delta",
        "Copy / Delta by HighestKey",
        "Sync / verify",
        is_header=True,
    )
    source = bench.lineitem_in("postgres")
    source.execute(f"CREATE SCHEMA held; CREATE TABLE held.new AS SELECT * FROM lineitem WHERE {_HIGHEST_PERCENT}")
    [(lowest_new,)] = source.query("SELECT min(l_orderkey) FROM held.new")

    def run(*command, where="", **options):
        bench.settle()
        job = bench.job_file(source, target, [{"Name": "lineitem", "Where": where}], **options)
        return measure([*HAULAGE, command[0], job, *command[1:]]).seconds

    for engine in ("postgres", "parquet"):
        deltas = []
        for by in ("AllKeys", "HighestKey"):
            with bench.database(engine) as target:
                run("run", where=f"l_orderkey < {lowest_new}")
                deltas.append(run("run", DataCopyingMode="Delta", DeltaBy=by))
                bench.check_lineitem(target)
        with bench.database(engine) as target:
            copy, verifies, syncs = run("run"), [], []
            # In files, changes are as they come in life: among recent rows. Scattered ones would touch every file.
            changed = "l_partkey % 100 = 0" if engine == "postgres" else f"l_orderkey >= {lowest_new}"
            for _ in range(bench.arguments.repeat):
                source.execute(f"UPDATE lineitem SET l_tax = l_tax + 1 WHERE {changed}")
                source.execute("VACUUM lineitem")
                syncs.append(run("run", DataCopyingMode="Sync"))
                verifies.append(run("verify"))
        verify, sync = statistics.median(verifies), statistics.median(syncs)
        print_row(
            engine,
            f"{copy:.2f} s",
            *(f"{ratio:.2f}x" for ratio in (verify / copy, copy / deltas[0], copy / deltas[1], sync / verify)),
        )


def long_rows(bench):
    rows = int(2000 * bench.arguments.scale)
    print_row(f"{rows:,} rows of 1 MB", "From PostgreSQL", "Back", is_header=True)
    with bench.database("postgres") as source:
        source.execute(f"""CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
            INSERT INTO t SELECT i, repeat(md5(i::text), 32768) FROM generate_series(1, {rows}) i""")
        for engine in LOCAL_ENGINES:
            with bench.database(engine) as there, bench.database("postgres") as back:
                timings = bench.haulage(source, there), bench.haulage(there, back)
                require(
                    back.query("SELECT sum(octet_length(v)) FROM t") == [(rows << 20,)], "the long rows' lengths differ"
                )
                print_row(engine, *(f"{timing.megabytes} MB" for timing in timings))


def lineage(bench):
    with bench.database("postgres") as source:
        fill_small(source)
        seconds = {False: [], True: []}
        for is_on in [False, True] * 3 * bench.arguments.repeat:
            seconds[is_on].append(
                bench.timed(
                    "postgres", lambda target, is_on=is_on: bench.haulage(source, target, lineage=is_on), repeat=1
                )
            )
    print(
        f"With lineage, 300 small tables take {median(seconds[True]).seconds / median(seconds[False]).seconds:.3f}x as long."
    )


def start(bench):
    with bench.database("sqlite") as tiny, bench.database("postgres") as target:
        tiny.execute("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
        job = bench.job_file(tiny, target, ExistingTables="Replace")
        print_row("Command", "Seconds", is_header=True)
        for name, command in (
            ("haulage --help", [*HAULAGE, "--help"]),
            ("haulage run, one row", [*HAULAGE, "run", job]),
            (
                "haulage.run(), one row, with the import",
                [sys.executable, "-c", f"import haulage; assert haulage.run({job!r}).ok"],
            ),
        ):
            print_row(name, f"{median(measure(command) for _ in range(9)).seconds:.3f}")
