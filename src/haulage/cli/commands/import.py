from pathlib import Path

import click

from haulage.cli.output import json_option, show, show_json
from haulage.text import counted


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def command(file: Path, as_json: bool) -> None:
    """Load a file of MCPs or MCEs into the embedded catalog, whole or not at all."""
    from haulage.catalog import open_catalog
    from haulage.catalog.files import import_file

    with open_catalog() as catalog:
        count = import_file(catalog, file)
    if as_json:
        show_json({"aspects": count, "catalog": catalog.path})
    else:
        show(f"Imported {counted(count, 'aspect')} into {catalog.path}.")
