"""The text of a job file: JSON with comments and trailing commas."""

import json
import re
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pyjson5

from haulage.errors import UsageError

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 12

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\w$]+|[\[\]{}:“”`]""", re.DOTALL
)
_ESCAPE = re.compile(r"""\\(?:(["'\\/bfnrt\r\n]|u[0-9a-fA-F]{4})|.)""")
_POSITION = re.compile(r"near (\d+)")
_PROBLEMS = {pyjson5.Json5EOF: "this is never closed", pyjson5.Json5ExtraData: "the job ends here, but more follows"}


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
        document = pyjson5.decode(text)
    except pyjson5.Json5DecoderException as error:
        found = _POSITION.search(str(error.message))
        position = min(max(int(found[1]) if found else 0, 1), len(text)) - 1
        raise _fault(path, text, position, _PROBLEMS.get(type(error), f"unexpected {text[position]!r}")) from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} should hold one JSON object, with Source and Target.")
    return document


def _fault(path: Path, text: str, position: int, problem: str) -> UsageError:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return UsageError(f"{path}, line {line}, column {column}: {problem}.")


def _check_tokens(path: Path, text: str) -> None:
    """Finds what the parser would take silently or word badly. JSON5 reads HOST\\NAME as HOSTNAME."""
    fault = partial(_fault, path, text)
    open_keys: list[set[str]] = []
    tokens = [token for token in _TOKEN.finditer(text) if token[0][0] != "/"]
    for token, following in zip_longest(tokens, tokens[1:]):
        first = token[0][0]
        if first in "[{":
            open_keys.append(set())
        elif first in "]}":
            del open_keys[-1:]
        elif following and following[0] == ":" and open_keys:
            if (key := token[0].strip("\"'")) in open_keys[-1]:
                raise fault(token.start(), f"{key} is given twice")
            open_keys[-1].add(key)
        if len(open_keys) > MAX_DEPTH:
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
