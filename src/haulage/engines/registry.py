"""The engines that haulage has. Each folder's `__init__` declares its connection blocks and imports no driver."""

import importlib
import pkgutil
from functools import cache
from typing import TYPE_CHECKING

from haulage import engines
from haulage.engines.settings import Settings

if TYPE_CHECKING:
    from haulage.engines.dialect import Dialect

BLOCKS: dict[str, type[Settings]] = {
    name: settings
    for module in pkgutil.iter_modules(engines.__path__)
    if module.ispkg
    for name, settings in getattr(importlib.import_module(f"{engines.__name__}.{module.name}"), "BLOCKS", {}).items()
}


@cache
def dialect_named(name: str) -> "Dialect":
    """For a table that a file recorded, whose own engine is no part of the job."""
    from haulage.engines.dialect import Dialect

    if any(settings.__module__ == f"{engines.__name__}.{name}" for settings in BLOCKS.values()):
        for value in vars(importlib.import_module(f"{engines.__name__}.{name}.dialect")).values():
            if isinstance(value, Dialect) and value.name == name:
                return value
    return Dialect()
