from tests.conformance.case import TEXTS, Case, quoted

AS_TEXT = "CAST(v AS VARCHAR(100))"
CASES = [
    Case("BYTEINT", ["-128", "127"], "number"),
    Case("BIGINT", ["-9223372036854775807", "9007199254740993"], "number"),
    Case("DECIMAL(38,10)", ["9" * 28 + "." + "9" * 10, "-0.0000000001"], "number"),
    Case("NUMBER", ["64.8", "12345678901234567890.123456789012345678"], "number"),
    Case("FLOAT", ["0.30000000000000004", "-1e300"], "float"),
    Case("VARCHAR(40) CHARACTER SET UNICODE", quoted(*TEXTS), "text"),
    Case("CHAR(4)", quoted("ab", "abcd"), "text"),
    Case("CLOB CHARACTER SET UNICODE", quoted("", "ü😀"), "text"),
    Case("VARBYTE(8)", ["'00FF225C0A2C'XB"], "bytes"),
    Case("VARBYTE(8)", [], "bytes", label="all NULL"),
    Case("BLOB", ["'00FF'XB"], "bytes"),
    Case("DATE", ["DATE '0001-01-01'", "DATE '9999-12-31'"], "instant"),
    Case("TIME(3)", ["TIME '23:59:59.120'", "TIME '00:00:00'"], "clock"),
    Case("TIMESTAMP(6)", ["TIMESTAMP '9999-12-31 23:59:59.999999'", "TIMESTAMP '1969-12-31 23:59:59.5'"], "instant"),
    Case("TIMESTAMP(0)", ["TIMESTAMP '2024-02-29 12:00:00'"], "instant"),
    Case("TIMESTAMP(6) WITH TIME ZONE", ["TIMESTAMP '2020-04-22 09:16:20.656666+00:00'"], "instant"),
]
