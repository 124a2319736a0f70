from tests.engines.sqlserver import cases

AS_TEXT = cases.AS_TEXT
CASES = cases.SHARED_CASES
