"""Lets plain threads use an asynchronous driver: each connection has a loop that runs only during a call."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

Result = TypeVar("Result")


class PrivateLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        # A lost connection fails the next call, and need not also be printed.
        self._loop.set_exception_handler(lambda loop, context: None)

    def run(self, work: Awaitable[Result]) -> Result:
        return self._loop.run_until_complete(work)

    def start(self, work: Awaitable[Result]) -> "asyncio.Future[Result]":
        """The work advances whenever the loop runs."""
        return asyncio.ensure_future(work, loop=self._loop)

    def later(self, seconds: float, call: Callable[[], object]) -> asyncio.TimerHandle:
        return self._loop.call_later(seconds, call)

    def signal(self) -> "asyncio.Future[None]":
        return self._loop.create_future()

    def run_until(self, signal: "asyncio.Future[None]", task: "asyncio.Future[Result]") -> None:
        """Runs until the signal is given or the task ends, and raises what the task raised."""
        self.run(asyncio.wait([signal, task], return_when=asyncio.FIRST_COMPLETED))  # type: ignore[type-var]
        if task.done():
            task.result()

    @property
    def is_closed(self) -> bool:
        return self._loop.is_closed()

    def close(self) -> None:
        if self.is_closed:
            return
        pending = asyncio.all_tasks(self._loop)
        for task in pending:
            task.cancel()
        self.run(asyncio.gather(*pending, self.start(asyncio.sleep(0)), return_exceptions=True))
        self._loop.close()
