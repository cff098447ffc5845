"""A pass over the whole session that is repeated as it changes, without ever crowding out the screen."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from textual.timer import Timer

from ctxvet.screens.base import Page

Value = TypeVar("Value")

_LEAST_REST = 0.25
_REST_FACTOR = 80  # however large the session, a pass takes an eightieth of the time


class Recurring(Generic[Value]):
    """Runs one pass at a time. Requests that come meanwhile make one more."""

    def __init__(
        self,
        page: Page,
        name: str,
        job: Callable[[], Value],
        then: Callable[[Value], object],
        failed: Callable[[str], object],
        setup: float = 0,
    ) -> None:
        """`setup` is how many seconds of the first pass may go to work that later ones do not repeat."""
        self._page, self._name, self._job, self._then, self._failed = page, name, job, then, failed
        self._setup, self._spent, self._not_before = setup, 0.0, 0.0
        self._timer: Timer | None = None
        self._is_running = self._is_wanted = self._is_awaited = False

    @property
    def is_busy(self) -> bool:
        return self._is_running or self._is_wanted

    def request(self, awaited: bool = False) -> None:
        """A pass that the person waits for skips the rest."""
        self._is_wanted = True
        self._is_awaited |= awaited
        if self._is_running:
            return
        rest = self._not_before - time.monotonic()
        if self._is_awaited:
            self._run()
        elif not self._timer:
            self._timer = self._page.set_timer(max(rest, _LEAST_REST / 10), self._run)

    def _run(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = None
        if self._is_wanted and not self._is_running:
            self._is_running, self._is_wanted, self._is_awaited = True, False, False
            self._page.background(self._name, self._timed, self._deliver, self._fail)

    def _timed(self) -> Value:
        started = time.thread_time()
        try:
            return self._job()
        finally:
            self._spent = time.thread_time() - started

    def _deliver(self, value: Value) -> None:
        self._finish()
        self._then(value)

    def _fail(self, message: str) -> None:
        self._finish()
        self._failed(message)

    def _finish(self) -> None:
        self._not_before = time.monotonic() + max(_LEAST_REST, _REST_FACTOR * (self._spent - self._setup))
        self._is_running, self._setup = False, 0
        if self._is_wanted:
            self.request()
