"""A finished run as the record that the catalog takes in."""

from haulage import runs
from haulage.engines.interface import Engine
from haulage.engines.settings import Settings
from haulage.job.model import Job
from haulage.schema import Table, TableName
from haulage.text import redact
from haulage.transfer.plan import Plan, TablePlan
from haulage.transfer.results import Result, TableResult


def run_record(job: Job, plan: Plan, result: Result) -> runs.RunRecord:
    return {
        "format_version": runs.FORMAT_VERSION,
        "id": f"{result.id}-{int(result.started)}",
        "job": job.name,
        "mode": str(job.options.data_copying_mode),
        "started": result.started,
        "ended": result.ended,
        "ok": result.ok,
        "tables": [_table_record(job, plan, *pair) for pair in zip(plan.tables, result.tables, strict=True)],
    }


def dataset_name(settings: Settings, engine: Engine, name: TableName) -> runs.DatasetName:
    return {
        "platform": engine.platform,
        "platform_instance": settings.platform_instance,
        "env": settings.env,
        "database": engine.catalog_database,
        "schema": name.schema,
        "name": name.name,
    }


def dataset_record(settings: Settings, engine: Engine, table: Table, *, is_whole: bool = True) -> runs.DatasetRecord:
    return {
        **dataset_name(settings, engine, table.name),
        "columns": [
            {
                "name": column.name,
                "native": column.native,
                "kind": str(column.type.kind),
                "nullable": column.nullable,
                "comment": column.comment,
            }
            for column in table.columns
        ],
        "key": [*table.primary_key.columns] if table.primary_key else [],
        "comment": table.comment,
        "is_view": table.is_view,
        "is_whole": is_whole,
    }


def _table_record(job: Job, plan: Plan, table: TablePlan, result: TableResult) -> runs.TableRecord:
    number, comparison = table.source_number, result.comparison
    kinds = {column.name: column.type.kind for column in table.load.table.columns}
    return {
        "source": dataset_record(
            job.all_sources[number].settings, plan.sources[number], table.source, is_whole=table.is_whole
        ),
        "target": dataset_record(job.target.settings, plan.target, table.load.table),
        "query": table.source.query and redact(table.source.query),
        "edges": [
            {
                "source": column.name,
                "target": (new := table.new_names[column.name]),
                "is_converted": kinds[new] is not column.type.kind,
            }
            for column in table.source.columns
        ],
        "is_published": result.is_published,
        "rows": result.rows,
        "bytes": result.bytes,
        "started": result.started or result.ended,
        "ended": result.ended,
        "errors": [redact(error) for error in result.errors],
        "verification": None if comparison is None else "equal" if comparison.equal else "different",
    }
