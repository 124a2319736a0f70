from pathlib import Path
from typing import Any

import click

from haulage.cli.job_options import file_options, run_options, show_result


@click.command("run")
@click.argument("job", type=click.Path(path_type=Path))
@run_options
@file_options
def command(job: Path, as_json: bool, **flags: Any) -> int:
    """Run a JSON job. `haulage -job JOB` does the same."""
    from haulage.api import run

    return show_result(run(job, progress=True, **flags), as_json)
