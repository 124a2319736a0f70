"""Hands batches to the driver as Parquet files, and asks after FastLoad's errors, which it does not raise."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from haulage.engines.teradata.dialect import TERADATA, is_large
from haulage.engines.teradata.session import TeradataSession, hand_over_file
from haulage.errors import HaulageError
from haulage.schema import Column, Kind, TableName, types
from haulage.values.carriers import is_text
from haulage.values.formatting import to_text

_ASK = "{fn teradata_nativesql}"
_SHOWN = 600


def insert(
    session: TeradataSession, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
) -> None:
    with hand_over_file() as file:
        for batch in batches:
            _write(batch, columns, file)
            session.execute(_statement(table, columns, file))


def fast_load(
    session: TeradataSession, table: TableName, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
) -> bool:
    """Fills an empty table. False if the driver fell back to plain inserts."""
    sent, was_fast = 0, False
    with hand_over_file() as file:
        sql = "{fn teradata_try_fastload}" + _statement(table, columns, file)
        with session.transaction():
            for batch in batches:
                _write(batch, columns, file)
                session.execute(sql)
                _require_no_faults(session, sql)
                was_fast = was_fast or bool(session.value(f"{_ASK}{{fn teradata_logon_sequence_number}}{sql}"))
                sent += batch.num_rows
            session.connection.commit()  # what the commit finds is told only until the next one
            _require_no_faults(session, sql)
    if (stored := int(session.value(f"SELECT CAST(count(*) AS BIGINT) FROM {TERADATA.qualified(table)}"))) != sent:
        raise HaulageError(f"FastLoad was sent {sent:,} rows, but stored {stored:,}. Nothing was published.")
    return was_fast


def _require_no_faults(session: TeradataSession, sql: str) -> None:
    """Warnings go to the SQL log. One that tells of lost rows shows in the count."""
    if warnings := session.value(f"{_ASK}{{fn teradata_get_warnings}}{sql}"):
        session.log(f"-- {' '.join(warnings.split())[:_SHOWN]}", None)
    if errors := session.value(f"{_ASK}{{fn teradata_get_errors}}{sql}"):
        raise HaulageError(f"FastLoad refused rows, so nothing was published: {' '.join(errors.split())[:_SHOWN]}")


def _statement(table: TableName, columns: Sequence[Column], file: Path) -> str:
    # A NULL is sent as text unless its type is given, and text cannot become bytes.
    typed = "".join(
        f"{{fn teradata_parameter({place}, {'BLOB' if is_large(column) else f'VARBYTE({column.type.size})'})}}"
        for place, column in enumerate(columns, 1)
        if column.type.kind is Kind.BINARY
    )
    names = TERADATA.quote_all([column.name for column in columns])
    return (
        f"{typed}{{fn teradata_read_parquet({file})}}INSERT INTO {TERADATA.qualified(table)} ({names}) "
        f"VALUES ({', '.join('?' * len(columns))})"
    )


def _write(batch: pa.RecordBatch, columns: Sequence[Column], file: Path) -> None:
    arrays = [_plain(array, column) for array, column in zip(batch.columns, columns, strict=True)]
    pq.write_table(pa.table(arrays, names=[f"c{place}" for place in range(len(arrays))]), file, compression="none")


def _plain(array: pa.Array, column: Column) -> pa.Array:
    """One Parquet type to a column in every batch, as FastLoad needs, and no logical type that could be misread."""
    kind, size = column.type.kind, column.type.size
    if kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT, Kind.BINARY):
        return array.cast({Kind.FLOAT: pa.float64(), Kind.BINARY: pa.binary()}.get(kind, pa.int64()))
    if kind in types.CLOCKED and not is_text(array):  # the server refuses more digits than the column has, even zeros
        return pc.replace_substring_regex(to_text(array), rf"(\.\d{{{size}}})0*", r"\1") if size else to_text(array)
    return to_text(array)
