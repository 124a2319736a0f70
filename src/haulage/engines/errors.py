"""What a database said, sorted by what can be done about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from haulage.errors import HaulageError, UsageError


class Cause(Enum):
    TRANSIENT = auto()  # a lost connection, a deadlock, a busy server: worth another try
    DUPLICATE = auto()  # a unique key is violated
    ORPHANS = auto()  # a foreign key is violated
    EXISTS = auto()  # the object was created before
    OTHER = auto()


class EngineError(HaulageError):
    def __init__(self, message: str, cause: Cause = Cause.OTHER) -> None:
        super().__init__(" ".join(message.split()))
        self.cause = cause

    def __reduce__(self) -> tuple[type["EngineError"], tuple[str, Cause]]:
        return EngineError, (str(self), self.cause)


class SnapshotLostError(HaulageError):
    """The source can no longer be read at the point in time at which the run began."""


@contextmanager
def needs_driver(title: str, package: str, extra: str | None = None) -> Iterator[None]:
    """Wraps the import of a driver, so that its absence gives the install line."""
    try:
        yield
    except ImportError as error:
        line = f'pip install ".[{extra}]" in haulage\'s folder' if extra else f"pip install {package}"
        raise UsageError(f"{title} needs the {package} driver ({error}). Install it with: {line}") from error
