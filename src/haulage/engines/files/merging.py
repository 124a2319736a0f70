"""Changes a table of files by writing anew only the files that hold changed rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from haulage.engines.files.formats import Format, Listing
from haulage.engines.files.source import FilesSource
from haulage.engines.files.staging import Parts, Staging
from haulage.engines.files.store import Store
from haulage.engines.interface import Action, Load, Selection
from haulage.schema import Column, Table
from haulage.values.batches import gather
from haulage.values.carriers import carrier
from haulage.values.formatting import concatenate, to_text

_KEY_BYTES_PER_LOOKUP = 16 << 20


def _keys(batch: pa.RecordBatch | pa.Table, key: Sequence[str]) -> pa.Array:
    """One value for each row's key."""
    arrays = [
        array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array for array in map(batch.column, key)
    ]
    if len(arrays) == 1:
        return arrays[0]
    texts = [to_text(array) for array in arrays]
    return concatenate(*(concatenate(to_text(pc.binary_length(text)), ":", text).fill_null("-") for text in texts))


class Merge:
    def __init__(self, store: Store, format: Format, load: Load) -> None:
        assert load.existing
        self._store = store
        self._format = format
        self._load = load
        self._existing = load.existing
        self._source = FilesSource(store, format)

    def rewrite(self) -> tuple[list[str], Parts]:
        """The old files that go, and the staged ones that take their place."""
        load, listing = self._load, Listing.of(self._existing)
        doomed = self._staged_keys() if load.action is Action.MERGE else None
        has_new_columns = len(load.table.columns) > len(self._existing.columns)
        removed, added = [], []
        for number, file in enumerate(listing.files):
            if has_new_columns or (doomed is not None and self._holds_any(number, doomed)):
                removed.append(file.path)
                added += Staging(self._store, self._format, load).write_parts(
                    self._kept_rows(number, doomed), load.table.columns
                )
        return removed, added

    def _staged_keys(self) -> pa.Array | None:
        load = self._load
        assert load.removals
        key, arrays = [load.table.column(name) for name in load.key], []
        for part, columns in ((load, load.table.columns), (load.removals, load.removals.columns)):
            staging = Staging(self._store, self._format, part)
            paths = {path for path, _ in staging.parts()}
            if files := [file for file in self._store.files(staging.folder) if file.path in paths]:
                listing = self._format.staged_listing(self._store, files, columns)
                for number, pieces in enumerate(listing.pieces):
                    batches = self._format.read(self._store, listing, number, range(len(pieces)), key)
                    arrays += [_keys(batch, load.key) for batch in batches]
        return pa.concat_arrays(arrays) if arrays else None

    def _read(self, number: int, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        pieces = Listing.of(self._existing).pieces
        first = sum(map(len, pieces[:number]))
        return self._source.read(
            Selection(replace(self._existing, columns=tuple(columns)), part=f"[{first}, {first + len(pieces[number])}]")
        )

    def _holds_any(self, number: int, doomed: pa.Array) -> bool:
        key = self._load.key
        tables = gather(self._read(number, [self._existing.column(name) for name in key]), _KEY_BYTES_PER_LOOKUP)
        return any(pc.is_in(_keys(table, key), doomed).true_count for table in tables)

    def _kept_rows(self, number: int, doomed: pa.Array | None) -> Iterator[pa.RecordBatch]:
        for batch in self._read(number, self._existing.columns):
            kept = batch if doomed is None else batch.filter(pc.invert(pc.is_in(_keys(batch, self._load.key), doomed)))
            if kept.num_rows:
                yield with_all_columns(kept, self._load.table)


def with_all_columns(batch: pa.RecordBatch, table: Table) -> pa.RecordBatch:
    if tuple(batch.schema.names) == table.column_names:
        return batch
    present = {*batch.schema.names}
    arrays = [
        batch[column.name] if column.name in present else pa.nulls(batch.num_rows, carrier(column.type))
        for column in table.columns
    ]
    return pa.record_batch(arrays, table.column_names)
