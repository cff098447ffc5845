"""A log that a person can attach to a report. It holds where a failure happened, and none of the session's text."""

import logging
import os
import sys
import traceback
from io import TextIOWrapper
from pathlib import Path

from .places import debug_log_file

_LARGEST_BYTES = 2**20


class _Formatter(logging.Formatter):
    """An exception's message may quote a transcript, so only its type and its frames are kept."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [
            f"{self.formatTime(record)} {record.levelname} {record.module}[{record.process}]: {record.getMessage()}"
        ]
        error = record.exc_info[1] if record.exc_info else None
        if error:
            lines.append(f"  {_versions()}")
        seen: set[int] = set()
        while error and id(error) not in seen:
            seen.add(id(error))
            lines.append(f"  {type(error).__module__}.{type(error).__qualname__}")
            lines += [f"    {_place(frame)}" for frame in traceback.extract_tb(error.__traceback__)]
            error = error.__cause__ or error.__context__
        return "\n".join(lines).replace(str(Path.home()), "~")


class _PrivateFile(logging.FileHandler):
    """Made on the first entry, for its owner alone. A full one becomes `debug.log.1`."""

    def _open(self) -> TextIOWrapper:
        path = Path(self.baseFilename)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > _LARGEST_BYTES:
            path.replace(f"{path}.1")
        path.touch(0o600)
        return super()._open()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            super().emit(record)
        except OSError:
            return  # the person is told of the failure itself in any case


def logger() -> logging.Logger:
    """Failures are always logged. CTXVET_DEBUG adds ordinary errors, and what led up to them."""
    log, path = logging.getLogger("ctxvet"), debug_log_file()
    if not any(isinstance(known, _PrivateFile) and known.baseFilename == str(path) for known in log.handlers):
        handler = _PrivateFile(path, encoding="utf-8", errors="replace", delay=True)
        handler.setFormatter(_Formatter())
        log.handlers = [*(known for known in log.handlers if not isinstance(known, _PrivateFile)), handler]
        log.propagate = False
    log.setLevel(logging.DEBUG if os.environ.get("CTXVET_DEBUG") else logging.WARNING)
    return log


def report_unexpected(error: BaseException) -> str:
    """Log a failure that is a fault of ours, and say so in one line."""
    logger().error("unexpected failure", exc_info=error)
    return f"an internal error ({type(error).__name__}). Please report it, and attach {debug_log_file()}"


def _versions() -> str:
    from importlib.metadata import version

    packages = ", ".join(f"{name} {version(name)}" for name in ("ctxvet", "textual", "msgspec"))
    return f"{packages}, Python {sys.version.split()[0]} on {sys.platform}"


def _place(frame: traceback.FrameSummary) -> str:
    return f"{'/'.join(Path(frame.filename).parts[-3:])}:{frame.lineno} in {frame.name}: {frame.line}"
