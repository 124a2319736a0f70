"""A type of one engine, with values at its limits. `tests/engines/NAME/cases.py` lists them as CASES.

That module also has AS_TEXT, the SQL for column `v` as text, and may have a SETUP statement.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    native: str
    literals: list[str]
    """SQL for each value. A NULL is added."""
    kind: str | None
    """How values compare: a key of `AS_KIND`. With None, drivers cannot read them alike, and the way back decides."""
    unfit_on: str = ""
    """The local engines that must refuse these values. The other engines may then refuse them too."""
    label: str = ""

    @property
    def name(self):
        return f"{self.native} {self.label}".strip()


def quoted(*texts):
    return ["'" + text.replace("'", "''") + "'" for text in texts]


TEXTS = (
    "",
    "NULL",
    "\\N",
    " padded ",
    "a,\"b\";'c'",
    "line\nbreak\r\n\ttab",
    "back\\slash\\",
    "Привет 日本語 😀",
    "\ufeffmark",
    "\\.",
)
