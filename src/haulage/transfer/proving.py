"""The commands that only read: a dry run, a verification, and a check of the data."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from haulage.checks import CheckResult
from haulage.engines.interface import Target
from haulage.job.model import Job, UnfitValues
from haulage.schema import TableName
from haulage.text import counted
from haulage.transfer import data_check
from haulage.transfer.connections import Side
from haulage.transfer.crew import Crew, largest_first, refuse_unshared
from haulage.transfer.opening import OpenJob
from haulage.transfer.plan import Plan, TablePlan
from haulage.transfer.results import Observer, Result, Status, TableResult, describe_error
from haulage.transfer.scheduling import Steps, drive
from haulage.transfer.verifying import verify_table


def compare_tables(
    crew: Crew, plan: Plan, tables: Sequence[TablePlan], target: Target, results: Mapping[TableName, TableResult]
) -> None:
    stored = target.survey([table.name for table in tables]).tables
    side = Side("verified", plan.target)
    crew.observer.began(
        "Verifying", {str(table.name): results[table.name].rows or table.source.estimated_rows for table in tables}
    )

    def steps(table: TablePlan) -> Steps:
        result = results[table.name]
        result.started = result.started or time.time()
        yield from verify_table(crew, table.onto(stored.get(table.name)), side, stored.get(table.name), result)

    for table, error in drive(((table, steps(table)) for table in largest_first(tables)), crew.workers):
        crew.observer.ended(str(table.name))
        result = results[table.name]
        result.ended = result.ended or time.time()
        if error:
            crew.observer.failed(error)
            result.errors.append(f"Not verified. {describe_error(error)}")
        if result.status is Status.PLANNED:
            result.status = Status.FAILED if error else Status.COMPARED


def verify_job(job: Job, observer: Observer, scheduler: str | None, result: Result) -> Plan:
    with ExitStack() as stack:
        opened = OpenJob(job, stack, observer.sql)
        refuse_unshared(opened.target_engine, scheduler)
        target, planner = opened.connect_target(read_only=True)
        plan = opened.plan(planner, target.survey(planner.names), "verify", as_stored=True)
        crew = Crew(opened, observer, scheduler)
        crew.begin_snapshots(plan.tables)
        results = {table.name: TableResult(str(table.source.name), str(table.name)) for table in plan.tables}
        result.tables, result.warnings = [*results.values()], [*result.warnings, *crew.caveats]
        compare_tables(crew, plan, plan.tables, target, results)
    return plan


def check_data(opened: OpenJob, plan: Plan, observer: Observer) -> list[CheckResult]:
    crew = Crew(opened, observer, None)
    crew.begin_snapshots(plan.tables)
    found: dict[TableName, list[CheckResult]] = {table.name: [] for table in plan.tables}
    by_source = [
        {table.source.name: table for table in plan.tables if table.source_number == number}
        for number in range(len(plan.sources))
    ]

    def steps(table: TablePlan) -> Steps:
        subject, results = f"table {table.source.name}", found[table.name]
        findings = yield from data_check.find_unfit(crew, table)
        for column in (column for column in table.columns if findings.counts[column.source.name]):
            name = column.source.name
            detail = (
                f"{counted(findings.counts[name], 'unfit value')} (UnfitValues is {column.on_unfit}): "
                f"{findings.examples[name]}"
            )
            results.append(CheckResult(subject, column.on_unfit is not UnfitValues.FAIL, detail))
        for key in table.source.foreign_keys if opened.job.options.indexes else ():
            if orphans := (yield from data_check.find_orphans(crew, table, key, by_source[table.source_number])):
                results.append(CheckResult(subject, False, orphans))

    for table, error in drive(((table, steps(table)) for table in largest_first(plan.tables)), crew.workers):
        if error:
            found[table.name].append(CheckResult(f"table {table.source.name}", False, describe_error(error)))
    problems = [result for results in found.values() for result in results]
    return problems or [
        CheckResult("data", True, f"no unfit value and no orphan row in {counted(len(found), 'table')}")
    ]
