"""Time and memory at ten times the rows, tables and columns."""

from benchmarks.loader.bench import print_row
from benchmarks.loader.pairs import sparse_columns
from benchmarks.loader.routes import fill_small


def growth(bench):
    def rows(factor):
        return (
            bench.lineitem_postgres
            if factor == 10
            else bench.lineitem_in("postgres", bench.tpch(bench.arguments.scale / 10))
        )

    def tables(factor):
        fill_small(database := bench.lasting_database("postgres"), 100 * factor)
        return database

    def columns(factor):
        database = bench.lasting_database("postgres")
        database.execute(f"CREATE TABLE t AS SELECT {sparse_columns(100 * factor)} FROM generate_series(1, 50000) i")
        return database

    print_row("Ten times the", "PostgreSQL to", "Time", "Peak memory", is_header=True)
    for make in (rows, tables, columns):
        sources = make(1), make(10)
        for engine in ("postgres", "parquet"):
            small, large = (
                bench.timed(engine, lambda target, source=source: bench.haulage(source, target)) for source in sources
            )
            print_row(
                make.__name__,
                engine,
                f"{large.seconds / small.seconds:.1f}x",
                f"{small.megabytes} to {large.megabytes} MB",
            )
