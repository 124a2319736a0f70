from tests.engines.mysql import cases as mariadb

AS_TEXT = mariadb.AS_TEXT
CASES = [case for case in mariadb.CASES if case.native != "uuid"]
