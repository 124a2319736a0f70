"""What the databases that are one local file share."""

from pathlib import Path

from haulage.engines.errors import EngineError
from haulage.engines.interface import Engine
from haulage.engines.settings import FileDatabaseSettings
from haulage.schema import Table, TableName


class FileDatabase(Engine):
    def __init__(self, settings: FileDatabaseSettings) -> None:
        self.path = settings.path
        self.database = self.path.stem
        self.label = f"{self.dialect.title} {self.path}"
        self.location = str(self.path)

    def existing_path(self) -> Path:
        if not self.path.is_file():
            raise EngineError(f"There is no {self.dialect.title} file {self.path}.")
        return self.path

    def target_path(self, read_only: bool) -> Path | None:
        """None where the file is missing and must stay so."""
        if read_only:
            return self.path if self.path.exists() else None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path

    def overlaps(self, source: Table, target: TableName) -> bool:
        """The reader's lock would keep the writer out."""
        return True


def file_state(*files: Path) -> str:
    """Changes when any of them is written."""
    states = [file.stat() for file in files if file.exists()]
    return " ".join(f"{state.st_size} {state.st_mtime_ns}" for state in states if state.st_size)
