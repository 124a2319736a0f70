"""Results go to standard output; progress and errors go to standard error."""

import json

import click

from haulage.text import printable, redact

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _safe(text: str) -> str:
    return "\n".join(printable(line) for line in redact(text).split("\n"))


def show(text: str) -> None:
    click.echo(_safe(text))


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def show_progress(text: str) -> None:
    click.echo(_safe(text), err=True)


def show_error(text: str) -> None:
    show_progress(f"error: {text}")
