"""Tables for engines that cannot index a large object."""

from collections.abc import Callable
from dataclasses import replace

from haulage.engines.dialect import Dialect
from haulage.schema import Column, Table


def without_long_keys(
    table: Table, dialect: Dialect, shorter: Callable[[Column], str | None]
) -> tuple[Table, list[str]]:
    """`shorter` gives the type that stands in for a large one within a key. Other indexes on a large object go."""
    keyed = {name for index in table.indexes if index.unique for name in index.columns}
    keyed |= {name for key in table.foreign_keys for name in key.columns}
    columns, notes = [], []
    for column in table.columns:
        if column.name in keyed and (native := shorter(column)):
            notes.append(f"{column.name} is {native}, since {dialect.title} has no keys on a {column.native}")
            column = replace(column, type=dialect.parse_type(native), native=native)
        columns.append(column)
    long = {column.name for column in columns if shorter(column)}
    lost = [index for index in table.indexes if long & {*index.columns}]
    notes += [f"index {index.name} is not carried: {dialect.title} cannot index a large object" for index in lost]
    indexes = tuple(index for index in table.indexes if index not in lost)
    return replace(table, columns=tuple(columns), indexes=indexes), notes
