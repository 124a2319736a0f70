from tests.engines.sqlserver import cases

AS_TEXT = cases.AS_TEXT
CASES = [case for case in cases.SHARED_CASES if "max" not in case.native]  # a default table is a columnstore
