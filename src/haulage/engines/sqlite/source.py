"""Reads SQLite through one connection, in one transaction."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from haulage.engines.file_database import file_state
from haulage.engines.interface import Selection, Snapshot
from haulage.engines.sql.row_batches import Rows, row_batches
from haulage.engines.sql.source import CatalogSource
from haulage.engines.sqlite import catalog
from haulage.engines.sqlite.dialect import FLOAT_DIGITS, SQLITE, stores_text
from haulage.engines.sqlite.session import SqliteSession
from haulage.schema import Column, Kind, Table
from haulage.values.batches import BATCH_BYTES, RawBatch
from haulage.values.carriers import carrier, with_nulls_of

_STORED_AS = {Kind.INTEGER: pa.int64(), Kind.BOOLEAN: pa.int64(), Kind.FLOAT: pa.float64(), Kind.BINARY: pa.binary()}
_RAW_ROWS = 256


class SqliteSource(CatalogSource):
    catalog = catalog
    session: SqliteSession

    def __init__(self, session: SqliteSession, path: Path) -> None:
        super().__init__(session, SQLITE)
        self._path = path
        self._stamp: str | None = None

    def begin_snapshot(self, tables: Sequence[Table], readers: int) -> Snapshot:
        """One reader is enough: making Python values, not SQLite, sets the pace."""
        before = self._file_state()
        self.session.execute("BEGIN", "SELECT count(*) FROM sqlite_schema")
        self._stamp = before if before == self._file_state() else None
        return Snapshot(readers=(self,))

    def _file_state(self) -> str:
        return file_state(self._path, self._path.with_name(f"{self._path.name}-wal"))

    def stamp(self, table: Table) -> str | None:
        return None if table.is_view else self._stamp

    def split(self, table: Table, count: int) -> list[str | None]:
        if table.is_view or table.hint == catalog.WITHOUT_ROWID or "_rowid_" in map(str.lower, table.column_names):
            return super().split(table, count)
        step = max(table.estimated_rows // count, 1)
        bounds: list[int] = []
        for _ in range(count - 1):
            rest = Selection(table, part=f"_rowid_ >= {bounds[-1]}" if bounds else None)
            if (
                bound := self.session.value(self.row_at(f"{self.select(rest, ['_rowid_'])} ORDER BY 1", step))
            ) is not None:
                bounds.append(bound)
        ends = [-(2**63), *sorted({*bounds} - {-(2**63)}), 2**63]
        return [f"_rowid_ BETWEEN {low} AND {high - 1}" for low, high in pairwise(ends)]

    def _rows(
        self, selection: Selection, expressions: list[str], consume: Callable[[Callable[[int], Rows]], Iterator[Any]]
    ) -> Iterator[Any]:
        sql = self.select(selection, expressions)
        with self.session.running(sql), closing(self.session.connection.execute(sql, can_cache=False)) as cursor:
            yield from consume(lambda count: list(islice(cursor, count)))

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        columns = selection.table.columns
        struct = pa.struct([(column.name, _stored_as(column)) for column in columns])

        def convert(rows: Rows) -> pa.RecordBatch:
            with suppress(pa.ArrowException):
                fields = zip(pa.array(rows, struct).flatten(), columns, strict=True)
                arrays = [_decimals(array, column) if _is_short_decimal(column) else array for array, column in fields]
                return pa.record_batch(arrays, struct.names)
            return _by_column(rows, columns)

        return self._rows(
            selection, [*map(_expected_or_refused, columns)], lambda fetch: row_batches(fetch, convert, columns)
        )

    def audit(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        columns = selection.table.columns
        names = [SQLITE.quote(column.name) for column in columns]
        return self._rows(
            selection, names, lambda fetch: row_batches(fetch, lambda rows: _by_column(rows, columns), columns)
        )

    def read_raw(self, selection: Selection) -> Iterator[RawBatch]:
        table = selection.table
        row_bytes = max(table.estimated_bytes // max(table.estimated_rows, 1), 1)
        count = max(1, min(_RAW_ROWS, BATCH_BYTES // row_bytes))

        def batches(fetch: Callable[[int], Rows]) -> Iterator[RawBatch]:
            while rows := fetch(count):
                yield RawBatch(rows, len(rows), len(rows) * row_bytes)

        return self._rows(selection, [*map(SQLITE.quote, table.column_names)], batches)


def _is_short_decimal(column: Column) -> bool:
    """Each of its values is one float, and no two share one."""
    return column.type.kind is Kind.DECIMAL and not stores_text(column) and (column.type.size or 99) <= FLOAT_DIGITS


def _stored_as(column: Column) -> pa.DataType:
    return pa.float64() if _is_short_decimal(column) else _STORED_AS.get(column.type.kind, pa.string())


def _decimals(floats: pa.Array, column: Column) -> pa.Array:
    """Raises unless each float is the one nearest to a value of the column's type."""
    values, factor = floats.fill_null(0).to_numpy(), 10.0**column.type.scale
    if np.abs(values).max() < 10.0 ** (column.type.size or 0) / factor:
        digits = np.rint(values * factor).astype(np.int64)
        if np.array_equal(digits / factor, values):
            return with_nulls_of(floats, carrier(column.type), np.stack([digits, digits >> 63], axis=1))
    raise pa.ArrowInvalid("too many digits")


def _expected_or_refused(column: Column) -> str:
    """Arrow would cut a float that stands among integers, so such a value comes as text, which Arrow refuses."""
    name, kind = SQLITE.quote(column.name), column.type.kind
    if kind in (Kind.INTEGER, Kind.BOOLEAN) and not column.identity:
        return f"iif(typeof({name}) = 'real', printf('%!.17g', {name}), {name})"
    if kind is Kind.DECIMAL and not stores_text(column) and not _is_short_decimal(column):
        digits = f"printf('%.{FLOAT_DIGITS}g', {name})"
        if not column.type.size:  # no digit may be dropped, so a float with more of them takes the slow way
            digits = f"iif({digits} + 0 = {name}, {digits}, {name})"
        return f"CASE typeof({name}) WHEN 'real' THEN {digits} WHEN 'integer' THEN CAST({name} AS TEXT) ELSE {name} END"
    return name


def _by_column(rows: Rows, columns: Sequence[Column]) -> pa.RecordBatch:
    return pa.record_batch(
        [_array(*pair) for pair in zip(zip(*rows, strict=True), columns, strict=True)],
        [column.name for column in columns],
    )


def _array(values: tuple[Any, ...], column: Column) -> pa.Array:
    """Values of several storage classes come as text, or as bytes where some are bytes."""
    classes = {*map(type, values)} - {type(None)}
    kind = column.type.kind
    if classes <= {str}:
        return pa.array(values, pa.string())
    if classes == {int} and kind in (Kind.INTEGER, Kind.BOOLEAN, Kind.DECIMAL):
        return pa.array(values, pa.int64())
    if classes == {float} and kind is Kind.FLOAT:
        return pa.array(values, pa.float64())
    if classes <= {int, float} and kind is Kind.DECIMAL:
        with suppress(pa.ArrowInvalid):
            shortest = pa.array(values, pa.float64()).cast(pa.string())
            if pc.max(pc.binary_length(shortest)).as_py() <= FLOAT_DIGITS:
                return shortest
    spell = f"{{:.{FLOAT_DIGITS}g}}".format if kind is Kind.DECIMAL and column.type.size else repr
    texts = [
        spell(value)
        if isinstance(value, float) and math.isfinite(value)
        else str(value)
        if isinstance(value, int | float)
        else value
        for value in values
    ]
    return pa.array(texts, pa.binary() if bytes in classes else pa.string())
