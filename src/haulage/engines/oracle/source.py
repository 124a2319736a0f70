"""Reads Oracle in key ranges, all as of one system change number."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from haulage.engines.errors import Cause, EngineError, SnapshotLostError
from haulage.engines.interface import Selection, Snapshot
from haulage.engines.oracle import catalog, reading
from haulage.engines.oracle.dialect import ORACLE
from haulage.engines.oracle.session import OracleSession
from haulage.engines.sql.row_batches import row_batches
from haulage.engines.sql.source import SqlSource
from haulage.errors import HaulageError
from haulage.schema import Column, Kind, Table, TableName, types
from haulage.values.batches import joined, rows_per_batch

_OTHER_KINDS = ("VIEW", "MATERIALIZED VIEW", "SEQUENCE", "SYNONYM", "FUNCTION", "PROCEDURE", "PACKAGE", "TYPE")
_POINT_IS_GONE = ("ORA-01555", "ORA-01466")
_LARGE_OBJECT_BYTES = 64 << 10
_ONE_READER = "one connection reads all tables, since this user cannot read Oracle as of a system change number"


def _rows_per_fetch(columns: Sequence[Column]) -> int:
    """Most large objects are short, and each fetch is a round trip."""
    return max(rows_per_batch(sum(map(_widest, columns))), _FEWEST_ROWS_PER_FETCH)


def _widest(column: Column) -> int:
    if column.type.kind in (Kind.TEXT, Kind.BINARY, Kind.JSON, Kind.OTHER):
        return column.type.size or _LARGE_OBJECT_BYTES
    return 48 if column.type.kind is Kind.DECIMAL else 8


_FEWEST_ROWS_PER_FETCH = 64


class OracleSource(SqlSource):
    session: OracleSession

    def __init__(self, session: OracleSession) -> None:
        super().__init__(session, ORACLE)
        self._scn: int | None = None

    def location(self) -> str:
        return self.session.location()

    def _copied_schemas(self, tables: Sequence[TableName]) -> set[str]:
        """The default schema, unless that is Oracle's own or has no tables, as an account made for reading has none."""
        schemas, own = {*catalog.user_schemas(self.session)}, self.session.schema
        return {own} if own in schemas and any(name.schema == own for name in tables) else schemas

    def names(self) -> dict[TableName, bool]:
        found = [
            (name, kind)
            for name, kind in catalog.objects(self.session, ("TABLE", "VIEW"))
            if not catalog.is_working(name)
        ]
        schemas = self._copied_schemas([name for name, kind in found if kind == "TABLE"])
        return {name: kind == "TABLE" and name.schema in schemas for name, kind in found}

    def other_objects(self) -> list[str]:
        schemas = {name.schema for name, is_copied in self.names().items() if is_copied}
        return [
            f"{kind.lower()} {name}"
            for name, kind in catalog.objects(self.session, _OTHER_KINDS)
            if name.schema in schemas
        ]

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        tables = catalog.describe(self.session, names)
        if tables and self._usable_scn(tables) is None:
            tables[0] = replace(tables[0], remarks=(*tables[0].remarks, _ONE_READER))
        return tables

    def describe_query(self, name: TableName, query: str) -> Table:
        return catalog.describe_query(self.session, name, query)

    def _usable_scn(self, tables: Sequence[Table]) -> int | None:
        """Reading another user's table as of a number needs the FLASHBACK right on it."""
        if (scn := self.session.system_change_number()) is None:
            return None
        try:
            for table in tables:
                self.session.query(f"SELECT 1 FROM {_as_of(table, scn)} WHERE 1 = 0")
        except EngineError as error:
            if error.cause is Cause.TRANSIENT:
                raise
            return None
        return scn

    def begin_snapshot(self, tables: Sequence[Table], readers: int) -> Snapshot:
        self._scn = self._usable_scn(tables)
        if self._scn is not None:
            return Snapshot(str(self._scn))
        if self.session.value("SELECT USER FROM dual") == "SYS":
            return Snapshot(caveat="Oracle refused AS OF SCN, and has no read-only transactions for SYS")
        try:
            self.session.execute(self.session.begin, "SET TRANSACTION READ ONLY")
        except EngineError as error:
            if error.cause is Cause.TRANSIENT:
                raise
            return Snapshot(caveat=f"Oracle refused AS OF SCN and a read-only transaction ({error})")
        return Snapshot(readers=(self,))

    def join_snapshot(self, token: str) -> None:
        self._scn = int(token)

    def relation(self, table: Table) -> str:
        return super().relation(table) if self._scn is None else _as_of(table, self._scn)

    def read_highest(self, table: Table) -> Iterator[pa.RecordBatch]:
        name = ORACLE.quote(table.columns[0].name)
        return self.read(Selection(table, f"{name} = ({self.select(Selection(table), [f'max({name})'])})"))

    def split(self, table: Table, count: int) -> list[str | None]:
        """The driver gives a bound without its offset, so such bounds might be out of order."""
        has_offsets = any(table.column(name).type.keeps_offset for name in table.row_key)
        return [None] if has_offsets else super().split(table, count)

    def row_at(self, select: str, offset: int) -> str:
        return f"{select} OFFSET {offset} ROWS FETCH NEXT 1 ROWS ONLY"

    @contextmanager
    def _reading(self, sql: str, table: Table) -> Iterator[None]:
        try:
            with self.session.running(sql):
                yield
        except EngineError as error:
            if str(error).startswith(_POINT_IS_GONE):
                raise SnapshotLostError(f"Oracle no longer has {table.name} as it was at the start: {error}") from error
            raise
        except ValueError as error:
            dates = ", ".join(column.name for column in table.columns if column.type.kind in types.DATED)
            hint = f" Leave out dates before the year 1 or of the Julian calendar, in {dates}, with Where." * bool(
                dates
            )
            raise HaulageError(f"{table.name} holds a value that the driver cannot read: {error}.{hint}") from error

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        columns = selection.table.columns
        sql = self.select(selection, reading.expressions(columns, for_arrow=True))
        size, schema = _rows_per_fetch(columns), reading.requested_schema(columns)
        with self._reading(sql, selection.table):
            frames = self.session.connection.fetch_df_batches(sql, size=size, requested_schema=schema)
            yield from joined(reading.from_frame(frame, columns) for frame in frames if frame.num_rows())

    def audit(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        columns = selection.table.columns
        sql = self.select(selection, reading.expressions(columns, for_arrow=False))
        with self._reading(sql, selection.table), self.session.connection.cursor() as cursor:
            cursor.arraysize = min(_rows_per_fetch(columns), 4096)
            cursor.execute(sql)
            yield from row_batches(cursor.fetchmany, lambda rows: reading.from_rows(rows, columns), columns)


def _as_of(table: Table, scn: int) -> str:
    return f"({table.query}\n) AS OF SCN {scn} q" if table.query else f"{ORACLE.qualified(table.name)} AS OF SCN {scn}"
