import subprocess
import sys

import pytest

from tests.harness import LOCAL_ENGINES

PEAK = (
    "import atexit, sys; atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
)
ROWS = 300


@pytest.fixture(scope="module")
def long_rows(servers):
    database = servers("postgres")()
    database.execute(f"""CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
        INSERT INTO t SELECT i, repeat(md5(i::text), 65536) FROM generate_series(1, {ROWS}) i""")
    yield database
    database.close()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("engine", LOCAL_ENGINES)
def test_600_mb_of_long_rows_go_there_and_back_in_500(long_rows, new_database, engine):
    there, back = new_database(engine), new_database("postgres")
    for route in ((long_rows, there), (there, back)):
        command = [
            sys.executable,
            "-c",
            f"{PEAK}; from haulage.cli import main; main()",
            "copy",
            *(end.url for end in route),
            "--workers",
            "2",
        ]
        peak_kib = int(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])
        assert peak_kib < 500 * 1024
    assert back.query("SELECT sum(octet_length(v)) FROM t") == [(ROWS * 2**21,)]
