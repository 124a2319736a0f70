from pathlib import Path
from typing import Any

import click

from haulage.cli.job_options import file_options, show_result, worker_options


@click.command("verify")
@click.argument("job", type=click.Path(path_type=Path))
@worker_options
@file_options
def command(job: Path, as_json: bool, **flags: Any) -> int:
    """Compare a job's source and target, and name the rows that differ."""
    from haulage.api import verify

    return show_result(verify(job, progress=True, **flags), as_json)
