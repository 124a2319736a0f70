"""The source's definition, kept with the files so that it comes back when they are read."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from haulage.engines.errors import EngineError
from haulage.engines.interface import Load
from haulage.schema import Column, Table, types

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    origin: Table
    stored: tuple[Column, ...]
    """The columns as the files hold them."""
    delimiter: str = ","
    encoding: str = "utf-8"
    format_version: int = FORMAT_VERSION

    @classmethod
    def of(cls, load: Load, delimiter: str = ",", encoding: str = "utf-8") -> "Record":
        return cls(load.origin, load.table.columns, delimiter, encoding)

    def as_json(self) -> bytes:
        return json.dumps(asdict(self), separators=(",", ":")).encode()

    def applied_to(self, table: Table) -> Table:
        """The table as its source had it. A column that the files now hold in another type is taken as they hold it."""
        recorded = {column.name: column for column in self.origin.columns}
        stored = {column.name: column.type for column in self.stored}
        columns = []
        for column in table.columns:
            origin = recorded.get(column.name)
            is_same = origin and column.name in stored and stored[column.name].kind is column.type.kind
            if not origin or not is_same:
                return table
            columns.append(
                replace(origin, type=types.JSON, native="json")
                if origin.type.fields and not column.type.fields
                else origin
            )
        if len(columns) != len(recorded):
            return table
        return replace(
            table,
            dialect=self.origin.dialect,
            columns=tuple(columns),
            indexes=self.origin.indexes,
            foreign_keys=self.origin.foreign_keys,
            checks=self.origin.checks,
            comment=self.origin.comment,
            recorded=True,
        )


@cache
def _adapter() -> TypeAdapter[Record]:
    return TypeAdapter(Record)


def read_record(content: bytes, place: str) -> Record:
    try:
        if json.loads(content)["format_version"] > FORMAT_VERSION:
            raise EngineError(f"{place} was written by a later haulage. Upgrade to read it.")
        return _adapter().validate_json(content)
    except (ValidationError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise EngineError(f"The schema that haulage recorded in {place} is damaged.") from error
