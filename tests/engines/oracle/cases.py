from tests.conformance.case import TEXTS, Case, quoted


def stamps(*texts):
    return [f"TIMESTAMP '{text}'" for text in texts]


AS_TEXT = "CAST(v AS VARCHAR2(200))"
CASES = [
    Case(
        "NUMBER", ["64.8", "0", "-0.5", "1200", "1e60", "-1e-40", "12345678901234567890.123456789012345678"], "number"
    ),
    Case("NUMBER(4)", ["-9999", "9999"], "number"),
    Case("NUMBER(18)", ["9" * 18, "-9007199254740993"], "number"),
    Case("NUMBER(20,4)", ["1234567890123456.7891", "-0.0001", "0", "500"], "number"),
    Case("NUMBER(38)", ["9" * 38, "-" + "9" * 38], "number"),
    Case("FLOAT", ["0.1", "-12345.678"], "number"),
    Case("BINARY_DOUBLE", ["0.30000000000000004", "-1e100"], "float"),
    Case("BINARY_FLOAT", ["0.1", "16777215"], "float32"),
    Case("VARCHAR2(40 CHAR)", quoted(*TEXTS[1:]), "text"),
    Case("NVARCHAR2(20)", quoted("Привет 日本語"), "text"),
    Case("CHAR(4)", quoted("ab", "abcd"), "text"),
    Case("CLOB", ["EMPTY_CLOB()", *quoted("ü😀", "NULL")], "text"),
    Case("RAW(8)", ["HEXTORAW('00FF225C0A2C')"], "bytes"),
    Case("BLOB", ["EMPTY_BLOB()", "HEXTORAW('00FF')"], "bytes"),
    Case("DATE", stamps("0001-01-01 00:00:00", "9999-12-31 23:59:59", "2024-02-29 12:00:01"), "instant"),
    Case(
        "TIMESTAMP(6)",
        stamps("9999-12-31 23:59:59.999999", "2262-04-12 00:00:00.000001", "1969-12-31 23:59:59.5"),
        "instant",
    ),
    Case("TIMESTAMP(6) WITH TIME ZONE", stamps("2020-04-22 09:16:20.656666 +00:00"), "instant"),
    Case("INTERVAL YEAR(4) TO MONTH", ["INTERVAL '1-2' YEAR TO MONTH", "INTERVAL '-1-2' YEAR TO MONTH"], None),
    Case("INTERVAL DAY(5) TO SECOND(6)", ["INTERVAL '1 02:03:04.5' DAY TO SECOND"], None),
]
