"""The table in which one slice lands before it joins staging.

Neither bulk copy nor COPY INTO can share a transaction with the slice's marker, and each changes or refuses some
values. So rows land in plain types that both carry exactly, and the server converts them from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from haulage.engines.sqlserver.dialect import SQL_SERVER, nvarchar, type_name
from haulage.schema import Column, Kind, Type, types
from haulage.values.carriers import carrier, carrier_schema
from haulage.values.formatting import concatenate, to_text
from haulage.values.hexadecimal import to_hex

_ALL = 2**31 - 1


class Route(Enum):
    BULK_COPY = auto()
    PARQUET = auto()  # COPY INTO does not take its micro- and nanosecond types
    TEXT = auto()  # CSV or literals. In CSV an empty field is NULL, so each text gets a character in front


@dataclass(frozen=True)
class Landing:
    targets: Sequence[Column]
    route: Route

    @property
    def columns(self) -> list[Column]:
        return [
            replace(SQL_SERVER.column_for(f"c{place}", self._landed_type(target)), collation=target.collation)
            for place, target in enumerate(self.targets, 1)
        ]

    def _landed_type(self, target: Column) -> Type:
        type, kind = target.type, target.type.kind
        if kind is Kind.TIMESTAMP and self.route is Route.BULK_COPY and type.size != 7:
            return types.TIMESTAMP
        if kind in types.CLOCKED or kind is Kind.UUID:
            return Type(Kind.TEXT, 40)
        if (kind is Kind.INTEGER and type.unsigned) or (kind is Kind.BOOLEAN and self.route is Route.TEXT):
            return types.INT16
        if kind in types.NUMBERS or kind in (Kind.BOOLEAN, Kind.DATE):
            return type
        if kind is Kind.BINARY and self.route is not Route.TEXT:
            return type
        # With room to spare, so that it is the server that refuses a text which is too long.
        return Type(Kind.TEXT, type.size and 2 * type.size + 2)

    def _is_prefixed(self, target: Column) -> bool:
        return self.route is Route.TEXT and carrier(target.type) == pa.string()

    def batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema = carrier_schema(self.columns)
        return pa.record_batch([*map(self._encoded, batch.columns, self.targets, schema.types)], schema)

    def _encoded(self, array: pa.Array, target: Column, arrow: pa.DataType) -> pa.Array:
        if arrow != pa.string():
            return array.cast(arrow)
        if target.type.kind is Kind.BINARY:
            return concatenate("0x", to_hex(array))
        if target.type.kind in types.CLOCKED and target.type.size == 7:
            return pc.replace_substring_regex(to_text(array), r"(\.\d{7})00", r"\1")
        return concatenate(".", array) if self._is_prefixed(target) else to_text(array)

    def values(self) -> list[str]:
        """The expression that gives each target column's values."""
        return [self._value(target, f"c{place}") for place, target in enumerate(self.targets, 1)]

    def _value(self, target: Column, name: str) -> str:
        kind, type = target.type.kind, type_name(target)
        if self._is_prefixed(target):
            return f"SUBSTRING({name}, 2, {_ALL})"
        if kind is Kind.BINARY and self.route is Route.TEXT:
            return f"CONVERT(varbinary(max), {name}, 1)"
        if kind is Kind.TIMESTAMP:  # datetime would read text by the login's language
            return f"CONVERT(datetime2, {name})"
        if type in ("geography", "geometry"):
            split = f"CHARINDEX(N';', {name})"
            shape, srid = f"SUBSTRING({name}, {split} + 1, {_ALL})", f"CONVERT(int, SUBSTRING({name}, 6, {split} - 6))"
            return f"CASE WHEN {name} IS NOT NULL THEN {type}::STGeomFromText({shape}, {srid}) END"
        converted = {"xml": f"CONVERT(xml, {name}, 1)", "hierarchyid": f"CONVERT(hierarchyid, {name})"}
        return converted.get(type, name)

    def silent_changes(self) -> list[tuple[Column, str, str, str]]:
        """Columns that would alter some values without an error: the value, the condition for those, and the remedy."""
        found = []
        for target, value in zip(self.targets, self.values(), strict=True):
            if (type := type_name(target)) in ("char", "varchar", "text"):
                stored = f"CONVERT({nvarchar(None)}, CONVERT(varchar(max), {value}))"
                changed = f"CONVERT(varbinary(max), {stored}) <> CONVERT(varbinary(max), {value})"
                found.append((target, value, changed, "its code page lacks a character. Make the column nvarchar"))
            elif type in ("datetime", "smalldatetime"):
                changed = f"CONVERT(datetime2(3), CONVERT({type}, {value})) <> {value}"
                found.append((target, value, changed, "it would be rounded. Make the column datetime2"))
        return found
