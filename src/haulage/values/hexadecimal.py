"""Whole arrays of bytes and UUIDs to and from hexadecimal text."""

import binascii

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from haulage.values.carriers import bytes_of, offsets_of, with_nulls_of

UUID_PATTERN = "^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$"
_UUID_GROUPS = ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32))


def to_hex(array: pa.Array) -> pa.Array:
    offsets = offsets_of(array)
    return with_nulls_of(array, pa.string(), (offsets - offsets[0]) * 2, binascii.hexlify(bytes_of(array)))


def from_hex(array: pa.Array) -> pa.Array:
    offsets = offsets_of(array) - offsets_of(array)[0]
    if (offsets & 1).any():
        raise ValueError("a value has an odd number of hexadecimal digits")
    return with_nulls_of(array, pa.binary(), offsets // 2, binascii.unhexlify(bytes_of(array)))


def uuids_to_text(array: pa.Array) -> pa.Array:
    count = len(array)
    packed = np.frombuffer(array.buffers()[1] or b"", np.uint8, count * 16, array.offset * 16)
    digits = np.frombuffer(binascii.hexlify(packed.data), np.uint8).reshape(count, 32)
    spelled = np.full((count, 36), ord("-"), np.uint8)
    for dashes, (start, end) in enumerate(_UUID_GROUPS):
        spelled[:, start + dashes : end + dashes] = digits[:, start:end]
    return with_nulls_of(array, pa.string(), np.arange(count + 1, dtype=np.int32) * 36, spelled.ravel())


def uuids_from_text(array: pa.Array) -> pa.Array:
    return from_hex(pc.replace_substring(array, "-", "")).cast(pa.binary(16))
