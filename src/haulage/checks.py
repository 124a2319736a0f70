"""One line of `haulage check`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CheckResult:
    subject: str
    ok: bool
    detail: str
