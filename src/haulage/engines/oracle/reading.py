"""What to select so that no digit or offset is lost, and the way from there to the carriers."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from haulage.engines.oracle.dialect import ORACLE, is_large, type_word
from haulage.errors import HaulageError
from haulage.schema import Column, Kind, types
from haulage.values.carriers import carrier
from haulage.values.formatting import concatenate, to_text

# A NUMBER has up to 40 digits and an exponent of up to 130, which no Arrow decimal holds and plain TO_CHAR may round.
_ALL_DIGITS = f"9.{'9' * 39}EEEE"
_SCIENTIFIC = r"^ *(?P<sign>-?)(?P<first>\d?)\.(?P<rest>\d*?)0*[eE]\+?(?P<exponent>-?\d+)$"
_SECONDS = "EXTRACT(HOUR FROM {0}) * 3600 + EXTRACT(MINUTE FROM {0}) * 60 + EXTRACT(SECOND FROM {0})"
_AS_TEXT = {
    "json": "JSON_SERIALIZE({0} RETURNING CLOB)",
    "xmltype": "XMLSERIALIZE(CONTENT {0} AS CLOB)",
    "vector": "FROM_VECTOR({0} RETURNING CLOB)",
    "rowid": "ROWIDTOCHAR({0})",
    "urowid": "CAST({0} AS VARCHAR2(4000))",
    "interval year to month": "CASE WHEN {0} IS NOT NULL THEN "
    "'P' || (EXTRACT(YEAR FROM {0}) * 12 + EXTRACT(MONTH FROM {0})) || 'M' END",
    "interval day to second": "CASE WHEN {0} IS NOT NULL THEN "
    f"'P' || EXTRACT(DAY FROM {{0}}) || 'DT' || TO_CHAR({_SECONDS}, 'FM99990.000000000') || 'S' END",
}


def _is_free_number(column: Column) -> bool:
    """Whether it may hold a value that its carrier cannot."""
    declared = ORACLE.parse_type(column.native)
    return declared.kind is Kind.DECIMAL and (carrier(declared) == pa.string() or declared != column.type)


def _has_nanoseconds(column: Column) -> bool:
    """The driver cuts a timestamp to microseconds."""
    return column.type.kind in types.TIMESTAMPS and (column.type.size or 0) > 6


def _in_utc(column: Column) -> str:
    return f"CAST({ORACLE.quote(column.name)} AT TIME ZONE '+00:00' AS TIMESTAMP({column.type.size}))"


def _extras(column: Column) -> list[tuple[str, pa.DataType]]:
    """What the driver loses: that a large object is empty and not NULL, and the offset of a timestamp."""
    name = ORACLE.quote(column.name)
    if column.type.keeps_offset:
        return [
            (f"CAST({name} AS TIMESTAMP({column.type.size}))", pa.timestamp("us")),
            (_in_utc(column), pa.timestamp("us")),
        ]
    return [(f"CASE WHEN {name} IS NULL THEN 0 ELSE 1 END", pa.int8())] if is_large(column) else []


def _expression(column: Column, *, for_arrow: bool) -> str:
    name, word = ORACLE.quote(column.name), type_word(column)
    if word in _AS_TEXT:
        return _AS_TEXT[word].format(name)
    if column.type.kind is Kind.OTHER:
        raise HaulageError(
            f"Column {column.name} is a {column.native}, which cannot be read. Exclude it, or convert it in a Query."
        )
    if column.type.keeps_offset:
        name = f"CAST({name} AS TIMESTAMP({column.type.size}))"
    elif column.type.kind is Kind.TIMESTAMPTZ:
        name = _in_utc(column)
    if _has_nanoseconds(column):
        return f"TO_CHAR({name}, 'YYYY-MM-DD HH24:MI:SS.FF9 BC')"
    return f"TO_CHAR({name}, '{_ALL_DIGITS}')" if for_arrow and _is_free_number(column) else name


def expressions(columns: Sequence[Column], *, for_arrow: bool) -> list[str]:
    extras = [sql for column in columns for sql, _ in _extras(column)]
    return [*(_expression(column, for_arrow=for_arrow) for column in columns), *extras]


def _fetched_type(column: Column) -> pa.DataType:
    if _is_free_number(column) or _has_nanoseconds(column) or column.type.kind is Kind.OTHER:
        return pa.string()
    return pa.timestamp("us") if column.type.kind in types.TIMESTAMPS else carrier(column.type)


def requested_schema(columns: Sequence[Column]) -> pa.Schema:
    """Left to itself, the driver gives many a NUMBER as a double."""
    wanted = [*map(_fetched_type, columns), *(arrow for column in columns for _, arrow in _extras(column))]
    return pa.schema([(f"c{place}", arrow) for place, arrow in enumerate(wanted)])


def from_frame(frame: Any, columns: Sequence[Column]) -> pa.RecordBatch:
    arrays = [array.combine_chunks() for array in pa.table(frame).columns]
    for place, column in enumerate(columns):
        if _is_free_number(column):
            arrays[place] = plain_decimals(arrays[place])
    return _finished(arrays, columns)


def from_rows(rows: Sequence[tuple[Any, ...]], columns: Sequence[Column]) -> pa.RecordBatch:
    arrays = []
    for place, (values, arrow) in enumerate(zip(zip(*rows, strict=True), requested_schema(columns).types, strict=True)):
        if place < len(columns) and _is_free_number(columns[place]):
            values = tuple(None if value is None else f"{value:f}" for value in values)
        elif pa.types.is_integer(arrow):
            values = tuple(None if value is None else int(value) for value in values)
        arrays.append(pa.array(values, arrow))
    return _finished(arrays, columns)


def _finished(arrays: list[pa.Array], columns: Sequence[Column]) -> pa.RecordBatch:
    extras, finished = iter(arrays[len(columns) :]), []
    for column, array in zip(columns, arrays, strict=False):
        if is_large(column):
            array = pc.if_else(pc.equal(next(extras), 1), array.fill_null(pa.scalar("").cast(array.type)), array)
        elif column.type.keeps_offset:
            local = pc.replace_substring(to_text(array), " AD", "")
            array = concatenate(local, _offsets(next(extras), next(extras)))
        elif _has_nanoseconds(column):
            array = pc.replace_substring(array, " AD", "")
        elif column.type.kind is Kind.TIMESTAMPTZ:
            array = array.view(carrier(column.type))
        finished.append(array)
    return pa.record_batch(finished, names=[column.name for column in columns])


def _offsets(local: pa.Array, utc: pa.Array) -> pa.Array:
    minutes = pc.minutes_between(utc, local)
    clock = pc.multiply(pc.abs(minutes), 60).cast(pa.int32()).cast(pa.time32("s")).cast(pa.string())
    return concatenate(pc.if_else(pc.less(minutes, 0), "-", "+"), pc.utf8_slice_codeunits(clock, 0, 5))


def plain_decimals(scientific: pa.Array) -> pa.Array:
    """`-6.480E+01` is `-64.8`. Takes one pass for each exponent that occurs."""
    found = pc.extract_regex(scientific, _SCIENTIFIC)
    if found.null_count > scientific.null_count:
        raise HaulageError(f"Oracle gave {scientific.filter(found.is_null()).drop_null()[0]} for a number.")
    sign, first, rest, exponent = found.flatten()
    digits, exponents = concatenate(pc.utf8_lpad(first, 1, "0"), rest), exponent.cast(pa.int16())
    plain = digits
    for power in exponents.unique().drop_null().to_pylist():
        rows = pc.equal(exponents, power).fill_null(False)
        some = digits.filter(rows)
        if power < 0:
            text = concatenate("0." + "0" * (-power - 1), some)
        else:
            text = pc.binary_replace_slice(pc.ascii_rpad(some, power + 1, "0"), power + 1, power + 1, ".")
        plain = pc.replace_with_mask(plain, rows, text)
    return concatenate(sign, pc.ascii_rtrim(plain, "."))
