"""What DB-API drivers need: they count fetches in rows, and begin and end transactions by calls."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from haulage.engines.sql.session import Session
from haulage.values.batches import BATCH_BYTES


def capped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Splits a fetch whose rows were longer than expected, so that what converts and writes it stays small."""
    for batch in batches:
        if batch.num_rows < 2 or batch.nbytes <= 2 * BATCH_BYTES:
            yield pa.concat_batches([batch]) if any(array.offset for array in batch.columns) else batch
        else:
            yield from capped([batch[: batch.num_rows // 2], batch[batch.num_rows // 2 :]])


class DriverSession(Session):
    takes_scripts = False
    connection: Any

    def _run(self, sql: str) -> None:
        if sql == self.begin:
            self.connection.autocommit = False
        elif sql in (self.commit, self.rollback):
            (self.connection.commit if sql == self.commit else self.connection.rollback)()
            self.connection.autocommit = True
        else:
            with self.connection.cursor() as cursor:
                cursor.execute(sql)

    def _fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return [tuple(row) for row in cursor.fetchall()]

    def close(self) -> None:
        with suppress(Exception):  # it may be lost or closed already
            if not self.connection.autocommit:
                self.connection.rollback()
        with suppress(Exception):
            self.connection.close()
