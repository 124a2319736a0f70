"""The CPU that haulage takes on SQL Server, Oracle and Teradata, whose stand-ins are too slow for wall time to mean anything."""

import time
from unittest import mock

import haulage
from benchmarks.loader.bench import print_row, require
from tests.engines.teradata import fake_driver
from tests.harness import job

_ROWS = {"sqlserver": 30_000, "teradata": 30_000, "oracle": 3_000}
_WARM_UP_ROWS = 100


class _FakeClock:
    """Teradata's fake runs in this process, so its share is taken out."""

    def __init__(self):
        self.seconds = 0.0
        real = fake_driver.Cursor.execute

        def execute(*arguments, **keywords):
            started = time.thread_time()
            try:
                return real(*arguments, **keywords)
            finally:
                self.seconds += time.thread_time() - started

        self.patch = mock.patch.object(fake_driver.Cursor, "execute", execute)


def own_cpu(bench):
    lake, fake = bench.tpch(0.01), _FakeClock()

    def cpu(source, target, where=""):
        before = time.process_time() - fake.seconds
        result = haulage.run(
            job(
                source,
                target,
                [{"Name": "lineitem", "Where": where}],
                Workers=1,
                Indexes=False,
                DataTypeMapping="text=varchar(44)",
            )
        )
        require(result.ok, result.errors)
        return time.process_time() - fake.seconds - before, result.rows

    def both_ways(engine, rows):
        with bench.database(engine) as there, bench.database("parquet") as back:
            return cpu(lake, there, f"l_orderkey <= {rows}"), cpu(there, back)

    print_row("CPU seconds for a million rows", "From Parquet", "To Parquet", is_header=True)
    with fake.patch:
        for engine, rows in _ROWS.items():
            _, few, many = (both_ways(engine, count) for count in (_WARM_UP_ROWS, _WARM_UP_ROWS, rows))
            print_row(
                engine,
                *(
                    f"{(large[0] - small[0]) / (large[1] - small[1]) * 1e6:.1f}"
                    for small, large in zip(few, many, strict=True)
                ),
            )
