"""Rows, rate and time left, on standard error: bars in a terminal and plain lines elsewhere."""

import sys
import threading
import time
from typing import Any

from haulage.text import counted, printable, redact

_SECONDS_BETWEEN_LINES = 5
_SECONDS_BEFORE_BARS = 0.3
_SECONDS_BETWEEN_FRAMES = 0.2


class Progress:
    """Shows nothing."""

    def began(self, activity: str, expected_rows: dict[str, int]) -> None: ...

    def advanced(self, table: str, rows: int) -> None: ...

    def ended(self, table: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def close(self) -> None: ...


def chosen_progress() -> Progress:
    return Bars() if sys.stderr.isatty() else Lines()


def _pace(rows: int, expected: int, seconds: float) -> str:
    rate = rows / max(seconds, 1e-3)
    left = round((expected - rows) / rate) if rate and expected > rows else None
    return f"{rows:,} rows, {rate:,.0f} a second" + (f", {left // 60}:{left % 60:02} left" if left else "")


class Lines(Progress):
    first_wait: float = _SECONDS_BETWEEN_LINES
    wait: float = _SECONDS_BETWEEN_LINES

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.activity, self.started = "", 0.0
        self.expected: dict[str, int] = {}
        self.active: dict[str, tuple[int, float]] = {}
        self.rows = self.tables_done = 0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def began(self, activity: str, expected_rows: dict[str, int]) -> None:
        with self.lock:
            self.activity, self.started, self.expected = activity, time.monotonic(), expected_rows
            self.active, self.rows, self.tables_done = {}, 0, 0
        self.notice(f"{activity} {counted(len(expected_rows), 'table')} ...")

    def advanced(self, table: str, rows: int) -> None:
        with self.lock:
            before, started = self.active.get(table, (0, time.monotonic()))
            self.active[table] = (before + rows, started)
            self.rows += rows

    def ended(self, table: str) -> None:
        with self.lock:
            self.expected[table] = self.active.pop(table, (0, 0))[0]
            self.tables_done += 1

    def notice(self, text: str) -> None:
        print(printable(redact(text)), file=sys.stderr, flush=True)

    def overall(self) -> str:
        pace = _pace(self.rows, sum(self.expected.values()), time.monotonic() - self.started)
        return f"{self.tables_done} of {counted(len(self.expected), 'table')}, {pace}"

    def show(self) -> None:
        self.notice(f"{self.activity}: {self.overall()}")

    def _repeat(self) -> None:
        wait = self.first_wait
        while not self._closed.wait(wait):
            wait = self.wait
            with self.lock:
                if self.activity:
                    self.show()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()


class Bars(Lines):
    """A quick job ends before Rich is imported."""

    first_wait, wait = _SECONDS_BEFORE_BARS, _SECONDS_BETWEEN_FRAMES
    _live: Any = None

    def show(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        grid, now = Table.grid(padding=(0, 2)), time.monotonic()
        lines = [(self.activity, self.rows, sum(self.expected.values()), self.overall())]
        for table, (rows, started) in self.active.items():
            expected = self.expected.get(table, 0)
            lines.append((f"  {printable(table)[:40]}", rows, expected, _pace(rows, expected, now - started)))
        for label, rows, expected, pace in lines:
            grid.add_row(Text(label), ProgressBar(max(expected, rows, 1), rows, width=24), Text(pace, no_wrap=True))
        if not self._live:
            self._live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
            self._live.start()
        self._live.update(grid, refresh=True)

    def close(self) -> None:
        super().close()
        if self._live:
            self._live.stop()
