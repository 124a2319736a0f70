"""The lossless Arrow type for each of our types, and the way back."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from haulage.schema import Column, Kind, Type, types

MAX_DECIMAL_DIGITS = 38
UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
# The extreme integers stand for infinity and their negatives for -infinity, as in DuckDB.
INFINITE_DATE = 2**31 - 1
INFINITE_TIMESTAMP = 2**63 - 1


def carrier(type: Type) -> pa.DataType:
    unit = "ns" if (type.size or 0) > 6 else "us"
    match type.kind:
        case Kind.BOOLEAN:
            return pa.bool_()
        case Kind.INTEGER:
            bits = next(bits for bits in (8, 16, 32, 64) if bits >= (type.size or 64))
            return pa.type_for_alias(f"{'u' if type.unsigned else ''}int{bits}")
        case Kind.DECIMAL if type.size and type.size <= MAX_DECIMAL_DIGITS:
            return pa.decimal128(type.size, type.scale)
        case Kind.FLOAT:
            return pa.float32() if type.size == 32 else pa.float64()
        case Kind.BINARY:
            return pa.binary()
        case Kind.DATE:
            return pa.date32()
        case Kind.TIME:
            return pa.time64(unit)
        case Kind.TIMESTAMP:
            return pa.timestamp(unit)
        case Kind.TIMESTAMPTZ:
            return pa.timestamp(unit, "UTC")
        case Kind.UUID:
            return pa.binary(16)
        case Kind.LIST:
            return pa.list_(carrier(type.fields[0][1]))
        case Kind.STRUCT:
            return pa.struct([(name, carrier(member)) for name, member in type.fields])
        case Kind.MAP:
            return pa.map_(*(carrier(member) for _, member in type.fields))
    return pa.string()


def carrier_schema(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema([(column.name, carrier(column.type)) for column in columns])


def type_of(arrow: pa.DataType) -> Type:
    """Our type for an Arrow type that came from outside."""
    is_ = pa.types
    if isinstance(arrow, pa.BaseExtensionType):
        named = {"arrow.uuid": types.UUID, "arrow.json": types.JSON}
        return named.get(arrow.extension_name) or type_of(arrow.storage_type)
    if is_.is_dictionary(arrow):
        return type_of(arrow.value_type)
    if is_.is_boolean(arrow):
        return types.BOOLEAN
    if is_.is_integer(arrow):
        return Type(Kind.INTEGER, arrow.bit_width, unsigned=is_.is_unsigned_integer(arrow))
    if is_.is_floating(arrow):
        return Type(Kind.FLOAT, max(arrow.bit_width, 32))
    if is_.is_decimal(arrow):
        return Type(Kind.DECIMAL, arrow.precision, arrow.scale)
    if is_.is_date(arrow):
        return types.DATE
    if is_.is_time(arrow):
        return Type(Kind.TIME, UNIT_DIGITS[arrow.unit])
    if is_.is_timestamp(arrow):
        return Type(Kind.TIMESTAMPTZ if arrow.tz else Kind.TIMESTAMP, UNIT_DIGITS[arrow.unit])
    if is_.is_duration(arrow):
        return types.INTERVAL
    if is_.is_struct(arrow):
        return Type(Kind.STRUCT, fields=tuple((field.name, type_of(field.type)) for field in arrow))
    if is_.is_map(arrow):
        return Type(Kind.MAP, fields=(("key", type_of(arrow.key_type)), ("value", type_of(arrow.item_type))))
    if is_.is_nested(arrow):
        return Type(Kind.LIST, fields=(("item", type_of(arrow.value_type)),))
    if is_.is_fixed_size_binary(arrow):
        return Type(Kind.BINARY, arrow.byte_width)
    return types.BINARY if arrow in (pa.binary(), pa.large_binary(), pa.binary_view()) else types.TEXT


def is_text(array: pa.Array) -> bool:
    return bool(array.type == pa.string())


def ticks(array: pa.Array) -> pa.Array:
    """The integers behind dates, times or timestamps."""
    return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())


def infinity_of(arrow: pa.DataType) -> int:
    return INFINITE_DATE if arrow == pa.date32() else INFINITE_TIMESTAMP


def offsets_of(array: pa.Array) -> Any:
    """Where each value of a text or binary array starts in its data buffer, and where the last one ends."""
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, array.offset * 4)


def bytes_of(array: pa.Array) -> Any:
    """All values of a text or binary array, end to end."""
    offsets = offsets_of(array)
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def with_validity(valid: Any, arrow: pa.DataType, *buffers: Any) -> pa.Array:
    """An array over the given buffers that is NULL where `valid` has a zero byte."""
    validity = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(arrow, len(valid), [validity, *map(pa.py_buffer, buffers)])


def with_nulls_of(model: pa.Array, arrow: pa.DataType, *buffers: Any) -> pa.Array:
    """An array over the given buffers that is NULL where the model is."""
    validity = model.is_valid().buffers()[1] if model.null_count else None
    return pa.Array.from_buffers(arrow, len(model), [validity, *map(pa.py_buffer, buffers)])
