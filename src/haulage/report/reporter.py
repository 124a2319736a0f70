"""Hands a run's events to the logs and to the progress display."""

import traceback

from haulage.errors import HaulageError
from haulage.report.logs import Logs
from haulage.report.progress import Progress
from haulage.transfer.results import Observer


class Reporter(Observer):
    def __init__(self, logs: Logs, progress: Progress) -> None:
        self.logs = logs
        self._progress = progress

    def began(self, activity: str, expected_rows: dict[str, int]) -> None:
        self._progress.began(activity, expected_rows)

    def advanced(self, table: str, rows: int) -> None:
        self._progress.advanced(table, rows)

    def ended(self, table: str) -> None:
        self._progress.ended(table)

    def sql(self, statement: str, error: str | None) -> None:
        self.logs.sql(statement, error)

    def notice(self, text: str) -> None:
        self.logs.write("warning", text)
        self._progress.notice(text)

    def failed(self, error: Exception) -> None:
        if not isinstance(error, HaulageError | OSError):  # a fault of haulage's own, which its report will need
            self.logs.write("error", "".join(traceback.format_exception(error)))
