from pathlib import Path

import click

from haulage.cli.output import json_option, show, show_json
from haulage.text import counted


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def command(file: Path, as_json: bool) -> None:
    """Write the embedded catalog to a file of MCPs, which DataHub can ingest."""
    from haulage.catalog import open_catalog
    from haulage.catalog.files import export_file

    with open_catalog() as catalog:
        count = export_file(catalog, file)
    if as_json:
        show_json({"aspects": count, "file": file})
    else:
        show(f"Exported {counted(count, 'aspect')} to {file}.")
