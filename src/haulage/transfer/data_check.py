"""Finds unfit values and orphan rows without writing anything."""

from collections import Counter
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from haulage.job.model import UnfitValues
from haulage.schema import ForeignKey, TableName
from haulage.text import counted
from haulage.transfer.connections import Connections, Side
from haulage.transfer.crew import Crew
from haulage.transfer.plan import ColumnPlan, TablePlan
from haulage.transfer.scheduling import Order
from haulage.transfer.unfit import describe_unfit, quoted

_SHOWN_ORPHANS = 10


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    """Unfit values by the source's column."""
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Findings") -> None:
        self.counts += other.counts
        self.examples = other.examples | self.examples


@dataclass(frozen=True)
class CheckSlice:
    table: TablePlan
    side: Side
    part: str | None

    def __call__(self, connections: Connections) -> Findings:
        findings = Findings()
        for batch in connections.read(self.side, lambda source: source.read(self.table.selection(self.part))):
            for column, array in zip(self.table.columns, batch.columns, strict=True):
                for unfit in column.conversion.apply(array)[1]:
                    findings.counts[column.source.name] += unfit.rows.true_count
                    if column.source.name not in findings.examples:
                        findings.examples[column.source.name] = describe_unfit(self.table, batch, column, unfit)
        return findings


def find_unfit(crew: Crew, table: TablePlan) -> Generator[list[Order], None, Findings]:
    findings, side = Findings(), crew.sides[table.source_number]
    if not table.passes_through:
        yield [Order(CheckSlice(table, side, part), findings.add) for part in crew.parts(side, table.source)]
    return findings


def columns_that_may_need_null(table: TablePlan) -> tuple[str, ...]:
    return tuple(
        column.source.name
        for column in table.columns
        if column.on_unfit is UnfitValues.NULL
        and not column.target.nullable
        and not column.conversion.verbatim
        and column.source.name not in table.key
    )


def find_orphans(
    crew: Crew, child: TablePlan, key: ForeignKey, tables: Mapping[TableName, TablePlan]
) -> Generator[list[Order], None, str | None]:
    """Among the rows that the job would copy. Takes the job's tables of the same source, by their name there."""
    from haulage.transfer.comparing import Scan, source_reading
    from haulage.transfer.fingerprints import PrintSet, no_prints, paired_parts
    from haulage.transfer.verifying import FetchRows, Row

    parent = tables.get(key.parent)
    if not parent or not _copies(child, key.columns) or not _copies(parent, key.parent_columns):
        return None
    parent = replace(parent.narrowed(key.parent_columns), key=())
    side = crew.sides[child.source_number]
    present = " AND ".join(f"{side.engine.dialect.quote(name)} IS NOT NULL" for name in key.columns)
    pairs = zip(child.narrowed(key.columns).columns, parent.columns, strict=True)
    columns = tuple(
        ColumnPlan(own.source, other.target, replace(other.conversion, source=own.source.type, verbatim=False))
        for own, other in pairs
    )
    child = replace(
        child, columns=columns, key=(), where=f"({child.where}\n) AND {present}" if child.where else present
    )
    children, parents = (Scan(crew, source_reading(table, side), table.source) for table in (child, parent))
    yield children.orders() + parents.orders()
    count, examples = 0, no_prints()
    for own, others in paired_parts(children.store, parents.store):
        orphans = own[~PrintSet(others).finds(own)]
        count += len(orphans)
        examples = np.unique(np.concatenate([examples, orphans]), axis=0)[:_SHOWN_ORPHANS]
    if not count:
        return None
    rows: dict[tuple[int, int], Row] = {}
    yield [Order(FetchRows(children.reading, (part,), examples), rows.update) for part in children.parts]
    values = sorted(" and ".join(map(quoted, row.shown)) for row in rows.values())
    return f"{counted(count, 'row')} with no parent in {key.parent}, such as {', '.join(key.columns)} = {', '.join(values)}"


def _copies(table: TablePlan, names: tuple[str, ...]) -> bool:
    return {*names} <= {column.source.name for column in table.columns}
