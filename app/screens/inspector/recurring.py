"""A pass over the whole session that is repeated as it changes, without ever crowding out the screen."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ctxvet.screens.base import Page

Value = TypeVar("Value")

_LEAST_REST = 0.25
_REST_FACTOR = 25  # however large the session, a pass takes a twenty-fifth of the time


class Recurring(Generic[Value]):
    def __init__(
        self, page: Page, name: str, job: Callable[[], Value], then: Callable[[Value], object], setup: float = 0
    ) -> None:
        """`setup` is how many seconds of the first pass may go to work that later ones do not repeat."""
        self._page, self._name, self._job, self._then = page, name, job, then
        self.busy = self._again = False
        self._not_before, self._setup = 0.0, setup

    def request(self) -> None:
        if self.busy:
            self._again = True
        else:
            self.busy = True
            self._page.set_timer(max(self._not_before - time.monotonic(), 0.001), self._run)

    def _run(self) -> None:
        self._again, started = False, time.monotonic()

        def finish(_: object = None) -> None:
            now = time.monotonic()
            self._not_before = now + max(_LEAST_REST, _REST_FACTOR * (now - started - self._setup))
            self.busy, self._setup = False, 0
            if self._again:
                self.request()

        def deliver(value: Value) -> None:
            finish()
            self._then(value)

        self._page.background(self._name, self._job, deliver, finish)
