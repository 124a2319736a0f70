"""Compares values that different drivers return in different Python types."""

import datetime
import json
import math
import re
import struct
import uuid
from decimal import Decimal


def _instant(value):
    if isinstance(value, str):
        value = datetime.datetime.fromisoformat(value)
    if not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value


def _clock(value):
    if isinstance(value, datetime.timedelta):
        return (datetime.datetime.min + value).time()
    return datetime.time.fromisoformat(value) if isinstance(value, str) else value


def _number(value):
    if isinstance(value, str) and value in ("true", "false"):
        return Decimal(value == "true")
    return Decimal(repr(value) if isinstance(value, float) else value)


def _float(value):
    return "nan" if math.isnan(float(value)) else float(value) + 0.0


def _bytes(value):
    return bytes.fromhex(value.removeprefix("\\x")) if isinstance(value, str) else bytes(value)


def _array(value):
    return value.strip("{}").replace('"', "").split(",") if isinstance(value, str) else value


AS_KIND = {
    "text": lambda value: value,
    "number": _number,
    "float": _float,
    "float32": lambda value: _float(struct.unpack("f", struct.pack("f", float(value)))[0]),
    "bytes": _bytes,
    "instant": _instant,
    "clock": _clock,
    "uuid": lambda value: str(uuid.UUID(str(value))),
    "json": lambda value: json.loads(value) if isinstance(value, str) else value,
    "array": _array,
}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_KINDS = [
    (bool | int | Decimal, "number"),
    (float, "float"),
    (bytes | memoryview, "bytes"),
    (datetime.date, "instant"),
    (datetime.time | datetime.timedelta, "clock"),
    (uuid.UUID, "uuid"),
    (list, "array"),
]


def kind_of(values):
    """Text gives way to any other type among them."""
    types = {type(value) for value in values}
    if types <= {str, type(None)} and all(_TIMESTAMP.fullmatch(value) for value in values if value is not None):
        return "instant"  # SQLite has only text for it
    return next((kind for python, kind in _KINDS if any(issubclass(one, python) for one in types)), "text")


def assert_same_rows(expected, actual, place=""):
    assert len(actual) == len(expected), place
    kinds = [kind_of(column) for column in zip(*expected, *actual, strict=True)]

    def plain(rows):
        converted = (
            tuple(None if value is None else AS_KIND[kind](value) for kind, value in zip(kinds, row, strict=True))
            for row in rows
        )
        return sorted(
            converted,
            key=lambda row: [
                (value is None, value if isinstance(value, Decimal) else str(value) if value is not None else 0)
                for value in row
            ],
        )

    for wanted, found in zip(plain(expected), plain(actual), strict=True):
        assert found == wanted, f"{place}: {found} for {wanted}"
