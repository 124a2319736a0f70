"""Hypothesis strategies for types with their extreme values."""

import datetime
from decimal import Decimal

from hypothesis import strategies as st

from haulage.schema import Kind, Type, types


def scaled(digits, scale):
    return Decimal(f"{digits}E-{scale}")


def values_of(type):
    match type.kind:
        case Kind.INTEGER:
            return st.sampled_from(type.integer_range) | st.integers(*type.integer_range)
        case Kind.DECIMAL:
            most = 10**type.size - 1
            return (st.sampled_from([most, -most]) | st.integers(-most, most)).map(
                lambda digits: scaled(digits, type.scale)
            )
        case Kind.FLOAT:
            return st.floats(allow_nan=False, allow_infinity=False, width=type.size)
    return {
        Kind.BOOLEAN: st.booleans(),
        Kind.TEXT: st.text(
            st.characters(exclude_characters="\0", codec="utf-8") | st.sampled_from("\"'\\,\n\rN"), max_size=20
        ),
        Kind.BINARY: st.binary(max_size=20),
        Kind.DATE: st.dates(),
        Kind.TIME: st.times(),
        Kind.TIMESTAMP: st.datetimes(),
        Kind.TIMESTAMPTZ: st.datetimes(timezones=st.just(datetime.UTC)),
        Kind.UUID: st.binary(min_size=16, max_size=16),
    }[type.kind]


_PLAIN = "BOOLEAN INT16 INT32 INT64 FLOAT32 FLOAT64 TEXT BINARY DATE TIME TIMESTAMP TIMESTAMPTZ UUID"
DECIMALS = st.integers(1, 38).flatmap(
    lambda size: st.integers(0, size).map(lambda scale: Type(Kind.DECIMAL, size, scale))
)
TYPES = st.sampled_from([getattr(types, name) for name in _PLAIN.split()]) | DECIMALS


@st.composite
def typed_values(draw, rows=None):
    type = draw(TYPES)
    return type, draw(st.lists(st.none() | values_of(type), min_size=rows or 0, max_size=rows or 12))
