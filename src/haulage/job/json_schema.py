"""The JSON Schema of job files."""

from typing import Any

from haulage.job.model import Job


def job_schema() -> dict[str, Any]:
    schema = Job.model_json_schema()
    for definition in schema["$defs"].values():
        if choices := definition.pop("enum", None):  # editors offer the choices, and any letter case is valid
            any_case = "|".join(
                "".join(f"[{letter.upper()}{letter.lower()}]" for letter in choice) for choice in choices
            )
            definition["anyOf"] = [{"enum": choices}, {"pattern": f"^({any_case})$"}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
