"""Streams of record batches, bounded in bytes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

BATCH_BYTES = 2 << 20


@dataclass(frozen=True)
class RawBatch:
    """Rows in an engine's own bulk format, on their way to the same engine."""

    payload: Any
    num_rows: int
    nbytes: int


def gather(batches: Iterable[pa.RecordBatch], max_bytes: int) -> Iterator[pa.Table]:
    """Joins batches of one schema into tables of about that size."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if held and batch.schema != held[0].schema:
            yield pa.Table.from_batches(held)
            held, size = [], 0
        held.append(batch)
        size += batch.nbytes
        if size >= max_bytes:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def capped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Splits a fetch whose rows were longer than expected, so that what converts and writes it stays small."""
    for batch in batches:
        if batch.num_rows < 2 or batch.nbytes <= 2 * BATCH_BYTES:
            yield pa.concat_batches([batch]) if any(array.offset for array in batch.columns) else batch
        else:
            yield from capped([batch[: batch.num_rows // 2], batch[batch.num_rows // 2 :]])


def joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Makes batches of any size into ones of the usual size."""
    return capped(pa.concat_batches(table.to_batches()) for table in gather(batches, BATCH_BYTES) if table.num_rows)


def rows_per_batch(row_bytes: float) -> int:
    return max(1, min(int(BATCH_BYTES / max(row_bytes, 1)), 131_072))
