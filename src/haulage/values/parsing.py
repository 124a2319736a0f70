"""Text as typed arrays. A value that is not exactly one of the type becomes NULL, for the caller to notice."""

import contextlib
import decimal
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from haulage.schema import Kind, Type
from haulage.schema.types import CLOCKED, DATED, TIMESTAMPS
from haulage.values import calendar
from haulage.values.carriers import UNIT_DIGITS, bytes_of, carrier, infinity_of, offsets_of, ticks
from haulage.values.formatting import concatenate, patch
from haulage.values.hexadecimal import UUID_PATTERN, uuids_from_text

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_DAY = r"[1-9]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_COMMON_SPELLINGS = {
    Kind.INTEGER: r"^-?\d{1,18}$",
    Kind.DATE: f"^{_DAY}$",
    **dict.fromkeys(TIMESTAMPS, rf"^{_DAY}[ T]\d\d:\d\d:\d\d(\.\d{{1,6}})?(\+00:00)?$"),
}
_WIDE = decimal.Context(prec=200_000, rounding=decimal.ROUND_HALF_UP, Emax=200_000, Emin=-200_000)


def parse(text: pa.Array, type: Type, *, may_round: bool = False) -> pa.Array:
    arrow = carrier(type)
    if type.kind is Kind.DECIMAL and arrow == pa.string():
        return _parse_wide_decimals(text, type, may_round)
    if type.kind is Kind.BOOLEAN:
        return pa.array(_BOOLEANS.values()).take(pc.index_in(pc.ascii_lower(text), pa.array(_BOOLEANS.keys())))
    if type.kind is Kind.UUID:
        return uuids_from_text(pc.if_else(pc.match_substring_regex(text, UUID_PATTERN), text, None))
    with contextlib.suppress(pa.ArrowInvalid):
        return cast_text(text, type)
    if pattern := _COMMON_SPELLINGS.get(type.kind):  # so that a few zero dates do not slow all the others
        is_rare = pc.invert(pc.match_substring_regex(text, pattern)).fill_null(False)
        with contextlib.suppress(pa.ArrowInvalid):
            common = cast_text(pc.if_else(is_rare, None, text), type)
            return pc.replace_with_mask(common, is_rare, _parse_singly(text.filter(is_rare), type, may_round))
    return _parse_singly(text, type, may_round)


def _parse_singly(text: pa.Array, type: Type, may_round: bool) -> pa.Array:
    arrow, encoded = carrier(type), text.dictionary_encode()
    values = [_parse_one(value, type, arrow, may_round) for value in encoded.dictionary.to_pylist()]
    if type.kind in DATED | CLOCKED:
        return pa.array(values, pa.int32() if type.kind is Kind.DATE else pa.int64()).view(arrow).take(encoded.indices)
    return pa.array(values, arrow).take(encoded.indices)


def cast_text(text: pa.Array, type: Type) -> pa.Array:
    """The fast way, for text in its common spelling. Raises ArrowInvalid where any value needs a closer look."""
    arrow = carrier(type)
    if not len(text):
        return pa.array([], arrow)
    if type.kind is Kind.TIME:
        return ticks(concatenate("1970-01-01 ", text).cast(pa.timestamp(arrow.unit))).view(arrow)
    if type.kind in TIMESTAMPS:
        return _cast_timestamps(text, type)
    if type.kind in (Kind.INTEGER, Kind.DECIMAL):
        # Arrow reads 0x10 as 16, and lets long decimals and large exponents wrap around.
        offsets = offsets_of(text)
        if bytes_of(text).max(initial=0) > ord("9") or (offsets[1:] - offsets[:-1]).max() + type.scale > 38:
            if type.kind is Kind.INTEGER:
                raise pa.ArrowInvalid("not plain digits")
            return _cast_long_decimals(text, type)
    values = text.cast(arrow)
    if type.kind is Kind.FLOAT and pc.is_inf(values).true_count:
        raise pa.ArrowInvalid("infinite, or merely too large")
    if type.kind is Kind.DATE:
        _refuse_year_zero(text)
    return values


def _refuse_year_zero(text: pa.Array) -> None:
    if bytes_of(text).size and pc.starts_with(text, "0000").true_count:
        raise pa.ArrowInvalid("there was no year 0")


def _cast_timestamps(text: pa.Array, type: Type) -> pa.Array:
    """Arrow takes either values that all have an offset or values that all lack one, and is slow to refuse many."""
    _refuse_year_zero(text)
    arrow, first = carrier(type), text.drop_null()[:1] if text.null_count else text[:1]
    has_offset = bool(pc.match_substring_regex(first, r":\d\d.*[-+Z]").true_count)
    if has_offset and type.kind is Kind.TIMESTAMP and pc.ends_with(text, "+00:00").false_count:
        raise pa.ArrowInvalid("not all are in UTC")
    return text.cast(pa.timestamp(arrow.unit, "UTC" if has_offset else None)).view(arrow)


def _fitting_decimals(text: pa.Array, type: Type) -> pa.Array:
    whole = f"[0-9]{{1,{min(type.size - type.scale, 999)}}}" if type.size and type.size > type.scale else "0"
    fraction = rf"(\.[0-9]{{1,{min(type.scale, 999)}}})?" if type.scale else ""
    return pc.match_substring_regex(text, f"^-?{whole}{fraction}$" if type.size else r"^-?[0-9]+(\.[0-9]+)?$")


def _cast_long_decimals(text: pa.Array, type: Type) -> pa.Array:
    if _fitting_decimals(text, type).false_count:
        raise pa.ArrowInvalid("not plain digits")
    return text.cast(carrier(type))


def _parse_wide_decimals(text: pa.Array, type: Type, may_round: bool) -> pa.Array:
    def spell(value: str) -> str | None:
        number = _parse_one(value, type, pa.string(), may_round)
        return None if number is None else f"{number:f}"

    return patch(text, pc.invert(_fitting_decimals(text, type)), text, spell)


def _parse_one(text: str | None, type: Type, arrow: pa.DataType, may_round: bool) -> Any:
    if text is None:
        return None
    try:
        if type.kind in DATED | CLOCKED:
            return _parse_ticks(text, type, arrow, may_round)
        if "_" in text or not text.isascii():  # Python would accept these in a number
            return None
        if type.kind is Kind.FLOAT:
            number = pa.scalar(float(text)).cast(arrow).as_py()
            return None if math.isinf(number) and "inf" not in text.lower() else number
        return _parse_exact_number(text, type, may_round)
    except (ValueError, ArithmeticError):
        return None


def _parse_exact_number(text: str, type: Type, may_round: bool) -> int | decimal.Decimal | None:
    number = decimal.Decimal({"true": "1", "false": "0"}.get(text, text))
    if not number.is_finite() or abs(number.adjusted()) > 131_072:
        return None
    if type.size is None:
        return number
    rounded = number.quantize(decimal.Decimal(1).scaleb(-type.scale), context=_WIDE)
    if rounded != number and not may_round:
        return None
    if type.kind is Kind.INTEGER:
        low, high = type.integer_range
        return int(rounded) if low <= rounded <= high else None
    return rounded if rounded.is_zero() or rounded.adjusted() < type.size - type.scale else None


def _parse_ticks(text: str, type: Type, arrow: pa.DataType, may_round: bool) -> int | None:
    if type.kind is Kind.TIME:
        nanos = calendar.parse_time(text)
    elif text in ("infinity", "-infinity"):
        return infinity_of(arrow) * (-1 if text[0] == "-" else 1)
    else:
        nanos, offset = calendar.parse_timestamp(text)
        if offset and type.kind is not Kind.TIMESTAMPTZ:
            return None
    tick_nanos = calendar.DAY_NANOS if type.kind is Kind.DATE else 10 ** (9 - UNIT_DIGITS[arrow.unit])
    if may_round and type.kind is not Kind.DATE:
        step = 10 ** (9 - (type.size or 0))
        nanos = (nanos + step // 2) // step * step
    value, rest = divmod(nanos, tick_nanos)
    return int(value) if not rest and abs(value) < infinity_of(arrow) else None
