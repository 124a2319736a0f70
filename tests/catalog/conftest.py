from tests.catalog.metadata import catalog, haulage

__all__ = ["catalog", "haulage"]
