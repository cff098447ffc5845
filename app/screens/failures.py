"""The one place where a failure in the app is put into words, logged and shown."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textual.app import App
from textual.widget import Widget

from ctxvet.errors import CtxvetError, describe
from ctxvet.text import one_line, printable

_log = logging.getLogger(__name__)


def explain(error: BaseException) -> str:
    """Logs `error`, and words it for the person."""
    if isinstance(error, CtxvetError | OSError):
        _log.warning("%s", describe(error))
        return describe(error)
    _log.error("unexpected error", exc_info=error)
    return f"this is a bug in ctxvet: {type(error).__name__}: {one_line(str(error))}"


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
