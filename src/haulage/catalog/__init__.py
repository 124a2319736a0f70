"""The embedded catalog: DataHub's metadata in one SQLite file. Reading it never loads the DataHub SDK."""

from pathlib import Path

from haulage.catalog.store import Catalog
from haulage.home import haulage_home

__all__ = ["Catalog", "catalog_path", "open_catalog"]


def catalog_path() -> Path:
    return haulage_home() / "catalog.sqlite"


def open_catalog(path: Path | None = None) -> Catalog:
    """The one way into the embedded catalog. The result belongs to one thread, and is a context manager."""
    return Catalog(path or catalog_path())
