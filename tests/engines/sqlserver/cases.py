from tests.conformance.case import TEXTS, Case, quoted

AS_TEXT = "CONVERT(nvarchar(max), v, 121)"
SETUP = "CREATE TYPE Name FROM nvarchar(50) NULL"
_MICROSECONDS = "postgres mysql duckdb parquet"


def unicode(*texts):
    return [f"N{text}" for text in quoted(*texts)]


SHARED_CASES = [
    Case("bit", ["0", "1"], "number"),
    Case("tinyint", ["0", "127", "128", "255"], "number"),
    Case("smallint", ["-32768", "32767"], "number"),
    Case("bigint", ["-9223372036854775808", "9223372036854775807"], "number"),
    Case("money", ["7082761.69", "0.6116", "-922337203685477.5808"], "number"),
    Case("smallmoney", ["214748.3647"], "number"),
    Case("decimal(28,13)", ["-67723280.09282985", "0.0000000000001"], "number"),
    Case("numeric(38,0)", ["9" * 38], "number"),
    Case("real", ["0.5", "-1.25e10"], "float32"),
    Case("float", ["1.7976931348623157e308", "0.30000000000000004e0"], "float"),
    Case("nvarchar(40)", unicode(*TEXTS), "text"),
    Case("nvarchar(max)", unicode("ü" * 9000), "text"),
    Case("varchar(10)", unicode("é€"), "text"),
    Case("nchar(2)", unicode("ab"), "text"),
    Case("binary(3)", ["0x00ff"], "bytes"),
    Case("varbinary(max)", ["0x", "0x00ff225c0a2c"], "bytes"),
    Case("uniqueidentifier", quoted("9c0c9eed-feac-474e-9ad7-c5b9280424d1"), "uuid"),
    Case("date", quoted("0001-01-01", "9999-12-31"), "instant"),
    Case("datetime", quoted("1753-01-01T00:00:00", "9999-12-31T23:59:59.997"), "instant"),
    Case("smalldatetime", quoted("2079-06-06T23:59:00"), "instant"),
    Case("datetime2(6)", quoted("0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"), "instant"),
    Case("datetime2(7)", quoted("2262-04-12", "9999-12-31", "2024-08-17 20:46:48.338617"), "instant"),
    Case("datetime2(7)", quoted("2024-08-17 20:46:48.3386171"), None, _MICROSECONDS, "seventh digit"),
    Case("datetimeoffset(6)", quoted("2020-04-22 09:16:20.656666 +00:00"), "instant"),
    Case("datetimeoffset(7)", quoted("2020-04-22 09:16:20.5 -03:30"), None, _MICROSECONDS, "offset"),
    Case("time(3)", quoted("00:00:00", "23:59:59.999"), "clock"),
    Case("time(7)", quoted("23:59:59.9999999"), None, "postgres mysql duckdb", "seventh digit"),
]
CASES = [
    *SHARED_CASES,
    Case("Name", unicode("Zoë"), "text"),
    Case("ntext", unicode("Привет"), "text"),
    Case("image", ["0x00ff"], "bytes"),
    Case("xml", unicode("<a>é</a>"), None),
    Case("hierarchyid", quoted("/", "/1/3.5/"), None),
]
