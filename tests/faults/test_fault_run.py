import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the faults use Linux's limits on processes")
@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite", "parquet"])
def test_a_short_fault_run(engine):
    from tests.faults.fault_run import fault_run

    outcomes = fault_run(engine, rounds=4, seed=1)
    assert outcomes.total() == 4
