import click

from haulage.cli.output import json_option, show, show_json
from haulage.text import printable


@click.command("search")
@click.argument("words", nargs=-1, metavar="[TEXT]")
@click.option("--type", "types", multiple=True, help="Only this entity type, such as dataset or dashboard.")
@click.option("--platform", "platforms", multiple=True, help="Only this platform, such as postgres.")
@click.option("--owner", "owners", multiple=True, help="Only what this user or group owns, by name or URN.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many to show.")
@json_option
def command(
    words: tuple[str, ...],
    types: tuple[str, ...],
    platforms: tuple[str, ...],
    owners: tuple[str, ...],
    limit: int,
    as_json: bool,
) -> None:
    """Search names, descriptions, columns, tags and properties in the embedded catalog."""
    from haulage.catalog import open_catalog
    from haulage.catalog.search import search

    owner_urns = [f"{prefix}{owner}" for owner in owners for prefix in ("", "urn:li:corpuser:", "urn:li:corpGroup:")]
    with open_catalog() as catalog:
        result = search(catalog, " ".join(words), types=types, platforms=platforms, owners=owner_urns, limit=limit)
        is_empty = not result.total and not search(catalog, limit=1).total
    if as_json:
        entities = [entity.as_json() | {"description": entity.description} for entity in result.entities]
        show_json({"total": result.total, "complete": result.complete, "counts": result.counts, "entities": entities})
        return
    for entity in result.entities:
        show(printable(f"{entity.label}  ({f'{entity.platform} {entity.kind}'.strip()})"))
        show(f"  {printable(entity.urn)}")
    if is_empty:
        show("The catalog is empty. Fill it with `haulage ingest` or `haulage import`.")
    elif not result.total:
        show("Nothing matches.")
    elif result.total > len(result.entities) or not result.complete:
        show(f"Showing {len(result.entities)} of {'' if result.complete else 'more than '}{result.total:,}.")
