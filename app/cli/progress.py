"""Shows on a terminal how far a long reading has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN = 0.2
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def reading_sessions() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    due, is_shown = time.monotonic() + _SECONDS_BETWEEN, False

    def show(done: int, count: int) -> None:
        nonlocal due, is_shown
        if time.monotonic() >= due:
            due, is_shown = time.monotonic() + _SECONDS_BETWEEN, True
            print(f"{_CLEAR_LINE}Indexing sessions: {done:,} of {count:,}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
