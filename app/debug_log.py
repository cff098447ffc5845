"""A log that a person can attach to a report. It holds where a failure happened, and none of the session's text."""

import logging
import os
import sys
import traceback
from io import TextIOWrapper
from pathlib import Path

_LARGEST_BYTES = 2**20


class _Formatter(logging.Formatter):
    """An exception's message may quote a transcript, so only its type and its frames are kept."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name}[{record.process}]: {record.getMessage()}"]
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


def start(path: Path) -> None:
    """Failures are always logged. CTXVET_DEBUG adds what led up to them."""
    handler = _PrivateFile(path, encoding="utf-8", errors="replace", delay=True)
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("ctxvet")
    for earlier in logger.handlers:
        earlier.close()
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.DEBUG if os.environ.get("CTXVET_DEBUG") else logging.WARNING)


def report_unexpected(error: BaseException, path: Path) -> str:
    """Log a failure that is a fault of ours, and say so in one line."""
    logging.getLogger("ctxvet").error("unexpected failure", exc_info=error)
    return f"an internal error ({type(error).__name__}). Please report it, and attach {path}"


def _versions() -> str:
    from importlib.metadata import version

    packages = ", ".join(f"{name} {version(name)}" for name in ("ctxvet", "textual", "msgspec"))
    return f"{packages}, Python {sys.version.split()[0]} on {sys.platform}"


def _place(frame: traceback.FrameSummary) -> str:
    return f"{'/'.join(Path(frame.filename).parts[-3:])}:{frame.lineno} in {frame.name}: {frame.line}"
