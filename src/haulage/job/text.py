"""The text of a job file: JSON with comments and trailing commas."""

import json
import re
from pathlib import Path
from typing import Any

import json5

from haulage.errors import UsageError

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 12

_TOKEN = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\[\]{}“”`]""", re.DOTALL)
_ESCAPE = re.compile(r"""\\(?:(["'\\/bfnrt\r\n]|u[0-9a-fA-F]{4})|.)""")
_POSITION = re.compile(r"<string>:(\d+) Unexpected (.*) at column (\d+)", re.DOTALL)


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from None
    if not text.strip():
        raise UsageError(f"{path} is empty.")
    _check_tokens(path, text)
    try:
        document = json5.loads(text, allow_duplicate_keys=False)
    except ValueError as error:
        if found := _POSITION.fullmatch(str(error)):
            raise UsageError(f"{path}, line {found[1]}, column {found[3]}: unexpected {found[2]}.") from None
        raise UsageError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} should hold one JSON object, with Source and Target.")
    return document


def _check_tokens(path: Path, text: str) -> None:
    """Finds what the parser would take silently or word badly. JSON5 reads HOST\\NAME as HOSTNAME."""

    def fault(position: int, problem: str) -> UsageError:
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        return UsageError(f"{path}, line {line}, column {column}: {problem}.")

    depth = 0
    for token in _TOKEN.finditer(text):
        first = token[0][0]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_DEPTH:
            raise fault(token.start(), f"nested deeper than the limit of {MAX_DEPTH} levels")
        if first in "“”":
            raise fault(token.start(), 'a curly quote stands where JSON needs a straight one (")')
        if first == "`":
            raise fault(token.start(), "remove the ``` lines around the JSON")
        if first not in "\"'":
            continue
        if len(token[0]) == 1 or token[0][-1] != first:
            raise fault(token.start(), "this text lacks its closing quote")
        for escape in _ESCAPE.finditer(token[0]):
            if not escape[1]:
                raise fault(token.start() + escape.start(), "in JSON, a backslash is written twice")
