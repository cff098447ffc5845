"""The one place where a failure in the app is put into words, logged and shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textual.app import App
from textual.widget import Widget

from ctxvet.errors import CtxvetError, describe
from ctxvet.text import printable


def explain(error: BaseException) -> str:
    """Logs `error`, and words it for the person."""
    from ctxvet.store import debug_log

    if isinstance(error, CtxvetError | OSError):
        debug_log.logger().warning("shown to the person", exc_info=error)
        return describe(error)
    return debug_log.report_unexpected(error)


def complain(node: App[Any] | Widget, message: str) -> None:
    """Safe from any thread."""
    node.notify(printable(message[:1].upper() + message[1:]), severity="error", markup=False, timeout=8)


@contextmanager
def failures_shown(node: App[Any] | Widget) -> Iterator[None]:
    """A failure is a message, never the end of the app and of the draft in it."""
    try:
        yield
    except Exception as error:
        complain(node, explain(error))
