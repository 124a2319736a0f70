"""Arrays as exact text."""

import decimal
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from haulage.values import calendar
from haulage.values.carriers import UNIT_DIGITS, bytes_of, infinity_of, is_text, ticks
from haulage.values.hexadecimal import to_hex, uuids_to_text

_JSON_NUMBER = r"^-?[0-9]"


def to_text(array: pa.Array) -> pa.Array:
    """Dates are ISO 8601, instants are in UTC, bytes are `\\x` and hexadecimal, and nested values are JSON."""
    arrow = array.type
    if is_text(array):
        return array
    if pa.types.is_nested(arrow):
        return pc.if_else(array.is_valid(), _to_json(array), None)
    if arrow == pa.binary(16):
        return uuids_to_text(array)
    if arrow == pa.binary():
        return concatenate("\\x", to_hex(array))
    if pa.types.is_duration(arrow):
        seconds = ticks(array).cast(pa.decimal128(38)).view(pa.decimal128(38, UNIT_DIGITS[arrow.unit]))
        return concatenate("PT", to_text(seconds), "S")
    if pa.types.is_temporal(arrow):
        return _temporal_to_text(array)
    text = array.cast(pa.string())
    if pa.types.is_decimal(arrow) and arrow.scale > 6:  # Arrow writes tiny decimals with an exponent
        return patch(text, pc.match_substring(text, "E"), text, lambda tiny: f"{decimal.Decimal(tiny):f}")
    return text


def displayed(array: pa.Array) -> list[str | None]:
    return list(to_text(array).to_pylist())


def concatenate(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def patch(array: pa.Array, rare: pa.Array, inputs: pa.Array, compute: Callable[[Any], Any]) -> pa.Array:
    """Replaces the few values that the vectorised path cannot make, one at a time."""
    if not rare.true_count:
        return array
    rare = rare.fill_null(False)
    values = pa.array([compute(value) for value in inputs.filter(rare).to_pylist()], array.type)
    return pc.replace_with_mask(array, rare, values)


def outside(values: pa.Array, low: Any, high: Any) -> pa.Array:
    return pc.or_(pc.less(values, pa.scalar(low, values.type)), pc.greater(values, pa.scalar(high, values.type)))


def tick_range(arrow: pa.DataType, days: tuple[int, int]) -> tuple[int, int]:
    """The finite integers of a date or timestamp array that lie within those days."""
    per_day = 1 if arrow == pa.date32() else calendar.DAY_SECONDS * 10 ** UNIT_DIGITS[arrow.unit]
    largest = infinity_of(arrow) - 1
    return max(days[0] * per_day, -largest), min((days[1] + 1) * per_day - 1, largest)


def _temporal_to_text(array: pa.Array) -> pa.Array:
    arrow, integers = array.type, ticks(array)
    is_date = arrow == pa.date32()
    digits = 0 if is_date else UNIT_DIGITS[arrow.unit]
    zone = "+00:00" if getattr(arrow, "tz", None) else ""
    text = (array.view(pa.timestamp(arrow.unit)) if zone else array).cast(pa.string())
    if digits:
        text = pc.replace_substring(text, "." + "0" * digits, "")
    if zone:
        text = concatenate(text, zone)
    tick_nanos = 10 ** (9 - digits)
    if pa.types.is_time(arrow):
        end_of_day = pc.greater_equal(integers, calendar.DAY_NANOS // tick_nanos)
        return patch(text, end_of_day, integers, lambda value: calendar.format_time(value * tick_nanos))

    def spell(value: int) -> str:
        if abs(value) == infinity_of(arrow):
            return "infinity" if value > 0 else "-infinity"
        return calendar.format_date(value) if is_date else calendar.format_timestamp(value * tick_nanos, zone)

    return patch(text, outside(integers, *tick_range(arrow, calendar.COMMON_DAYS)), integers, spell)


def _to_json(array: pa.Array) -> pa.Array:
    arrow = array.type
    if pa.types.is_struct(arrow):
        names = _json_strings(pa.array([field.name for field in arrow], pa.string())).to_pylist()
        members = [concatenate(f"{name}:", _to_json(array.field(position))) for position, name in enumerate(names)]
        text = concatenate("{", pc.binary_join_element_wise(*members, ","), "}")
    elif pa.types.is_map(arrow):
        keys = _json_strings(to_text(array.values.field(0)))
        text = _join_items(array, concatenate(keys, ":", _to_json(array.values.field(1))), "{", "}")
    elif pa.types.is_nested(arrow):
        text = _join_items(array, _to_json(array.values), "[", "]")
    elif pa.types.is_floating(arrow):  # JSON has no NaN or infinity, so those are quoted
        text = to_text(array)
        text = pc.if_else(pc.match_substring_regex(text, _JSON_NUMBER), text, _json_strings(text))
    elif pa.types.is_integer(arrow) or pa.types.is_decimal(arrow) or pa.types.is_boolean(arrow):
        text = to_text(array)
    else:
        text = _json_strings(to_text(array))
    return pc.if_else(array.is_valid(), text, "null")


def _join_items(array: pa.Array, items: pa.Array, opening: str, closing: str) -> pa.Array:
    return concatenate(opening, pc.binary_join(pa.ListArray.from_arrays(array.offsets, items), ","), closing)


def _json_strings(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), '"', '\\"')
    content = bytes_of(text)
    for control in set(content[content < 0x20].tolist()):
        text = pc.replace_substring(text, chr(control), f"\\u{control:04x}")
    return concatenate('"', text, '"')
