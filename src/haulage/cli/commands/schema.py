import click

from haulage.cli.output import show_json


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of job files, for editors."""
    from haulage.job.json_schema import job_schema

    show_json(job_schema())
