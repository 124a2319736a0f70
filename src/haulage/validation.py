"""Words what is wrong with a file that a pydantic model refused."""

from typing import Any

import pydantic

from haulage.text import did_you_mean


def describe_faults(error: pydantic.ValidationError, model: type[pydantic.BaseModel] | None, place: str = "") -> str:
    """One line that names each wrong key. It never quotes a value, which may be a secret."""
    faults = []
    for fault in sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")[:5]:
        steps = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
        where = (place + steps).removeprefix(".")
        if fault["type"] == "extra_forbidden":
            faults.append(f"{where} is not a known key.{did_you_mean(str(fault['loc'][-1]), _keys(model))}")
        elif fault["type"] == "missing":
            faults.append(f"{where} is required.")
        elif fault["type"] == "model_type":
            faults.append(f"{where} should hold keys and values.")
        else:
            faults.append(f"{where}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}.".removeprefix(": "))
    return " ".join(faults)


def _keys(annotation: Any, depth: int = 8) -> set[str]:
    """The keys of a model and of those inside it."""
    if depth == 0:
        return set()
    fields = getattr(annotation, "model_fields", {})
    inner = [*(field.annotation for field in fields.values()), *getattr(annotation, "__args__", ())]
    return {field.alias or name for name, field in fields.items()}.union(*(_keys(part, depth - 1) for part in inner))
