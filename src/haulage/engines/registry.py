"""The engines that haulage has. Each folder's `__init__` declares its connection blocks and imports no driver."""

import importlib
import pkgutil

from haulage import engines
from haulage.engines.settings import Settings

BLOCKS: dict[str, type[Settings]] = {
    name: settings
    for module in pkgutil.iter_modules(engines.__path__)
    if module.ispkg
    for name, settings in getattr(importlib.import_module(f"{engines.__name__}.{module.name}"), "BLOCKS", {}).items()
}
