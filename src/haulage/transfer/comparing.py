"""Reads both sides of a table as fingerprints, and finds again the rows behind some of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from haulage.engines.interface import Selection, Source
from haulage.errors import HaulageError
from haulage.schema import Kind, Table
from haulage.transfer.connections import Connections, Side
from haulage.transfer.crew import Crew
from haulage.transfer.fingerprints import LOCATOR, Printer, Prints, PrintStore
from haulage.transfer.plan import TablePlan
from haulage.transfer.scheduling import Order
from haulage.transfer.spool import Spool

_LOOKUPS_PER_ROW = 0.1  # beyond this, one scan is quicker


@dataclass(frozen=True)
class Reading:
    """One side of a comparison."""

    side: Side
    printer: Printer
    selection: Selection
    audits: bool = False
    """Whether to read by the way that a copy does not."""

    def batches(self, connections: Connections, part: str | None) -> Iterator[pa.RecordBatch]:
        def start(source: Source) -> Iterator[pa.RecordBatch]:
            return (source.audit if self.audits else source.read)(replace(self.selection, part=part))

        stored = self.selection.table.column_names
        names = [
            (column.source if self.printer.is_source else column.target).name for column in self.printer.table.columns
        ]
        for batch in connections.read(self.side, start):
            if len(stored) < len(names):  # a column that the target does not have yet
                batch = pa.record_batch(
                    [batch[name] if name in stored else pa.nulls(batch.num_rows, pa.string()) for name in names], names
                )
            yield batch


def source_reading(table: TablePlan, side: Side, *, audits: bool = False) -> Reading:
    return Reading(side, Printer(table, is_source=True), table.selection(), audits)


def target_reading(table: TablePlan, side: Side, stored: Table, where: str | None, *, audits: bool = False) -> Reading:
    by_name = {column.name: column for column in stored.columns}
    columns = tuple(by_name[column.target.name] for column in table.columns if column.target.name in by_name)
    return Reading(side, Printer(table, is_source=False), Selection(replace(stored, columns=columns), where), audits)


def filter_on_target(table: TablePlan, crew: Crew, target: Side) -> str | None:
    """The table's Where, in the target's dialect and names."""
    if not table.where:
        return None
    from haulage.transfer.expressions import UntranslatableError, translate  # sqlglot is slow to import

    columns = {old: table.load.table.column(new) for old, new in table.new_names.items()}
    source = crew.sides[table.source_number].engine.dialect
    try:
        return translate(table.where, source, target.engine.dialect, columns, trusted=True, dated=True)
    except UntranslatableError as error:
        raise HaulageError(
            f"Sync must apply the Where to the target too, and cannot: {error}. Compare columns with constants there."
        ) from error


@dataclass
class Printed:
    prints: Spool = field(default_factory=Spool)
    nulled: int = 0
    rejected: Spool = field(default_factory=Spool)
    """The fingerprints of rows that the job rejects."""


@dataclass(frozen=True)
class PrintSlice:
    reading: Reading
    part: str | None

    def __call__(self, connections: Connections) -> Printed:
        printed, printer = Printed(), self.reading.printer
        for batch in self.reading.batches(connections, self.part):
            prints, values = printer.prints(batch)
            nulled = values.nulled
            if values.rejected is not None:
                is_rejected = values.rejected.to_numpy(zero_copy_only=False)
                printed.rejected.write(prints[is_rejected].tobytes())
                prints, nulled = prints[~is_rejected], [pc.and_not(rows, values.rejected) for rows in nulled]
            printed.nulled += sum(rows.true_count for rows in nulled)
            printed.prints.write(prints.tobytes())
            if printer.is_source:
                connections.observer.advanced(str(printer.table.name), batch.num_rows)
        return printed


class Scan:
    """The fingerprints of one side, once its orders are done."""

    def __init__(self, crew: Crew, reading: Reading, whole: Table, parts: list[str | None] | None = None) -> None:
        self._crew = crew
        self._whole = whole
        self.reading = reading
        self.parts = crew.parts(reading.side, whole) if parts is None else parts
        self.store = PrintStore()
        self.rejected = PrintStore()
        self.nulled = 0

    def orders(self) -> list[Order]:
        return [Order(PrintSlice(self.reading, part), self._absorb) for part in self.parts]

    def _absorb(self, printed: Printed) -> None:
        self.store.absorb(printed.prints)
        self.rejected.absorb(printed.rejected)
        self.nulled += printed.nulled

    def parts_with(self, wanted: Prints) -> list[tuple[str | None, ...]]:
        """Slices that hold those rows: look-ups by key where they are few, or else the whole table."""
        table = self.reading.printer.table
        locators = np.unique(wanted[:, LOCATOR])
        # A key that is NULL, unfit or no integer has the locator 0.
        if table.key and locators.all() and len(wanted) <= max(_LOOKUPS_PER_ROW * self.store.rows, 1):
            [first] = table.narrowed(table.key[:1]).columns
            column = first.source if self.reading.printer.is_source else first.target
            with self._crew.connections.reader(self.reading.side) as source:
                is_integer = column.type.kind is Kind.INTEGER
                parts = is_integer and source.parts_holding(self._whole, column.name, locators.tolist())
            if parts:
                count = min(self._crew.workers.count, len(parts))
                return [tuple(parts[start::count]) for start in range(count)]
        return [(part,) for part in self.parts]


def interleaved(left: list[Order], right: list[Order]) -> list[Order]:
    """So that both databases are busy at once."""
    placed = [(number / len(orders), order) for orders in (left, right) for number, order in enumerate(orders)]
    return [order for _, order in sorted(placed, key=lambda pair: pair[0])]
