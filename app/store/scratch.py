"""A private folder for what must not outlast this process: unpacked copies, and standard input."""

import atexit
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

_PREFIX = "ctxvet-scratch-"
_made: dict[Path, Any] = {}  # the folder, with the lock that shows that its process is alive


def scratch_folder() -> Path:
    from filelock import FileLock

    if not _made:
        remove_abandoned()
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        _made[folder] = FileLock(folder / ".lock", thread_local=False).acquire()
        atexit.register(remove_scratch)
    return next(iter(_made))


def is_scratch(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _made)


def remove_scratch() -> None:
    for folder in _made:
        shutil.rmtree(folder, ignore_errors=True)


def remove_on_signals() -> None:
    """A closed terminal or a plain `kill` would otherwise end the process without any clean-up."""

    def end(number: int, _: object) -> None:
        remove_scratch()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for number in signal.Signals:
        if number.name in ("SIGHUP", "SIGTERM") and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, end)


def remove_abandoned() -> None:
    """Removes the folders of processes that were killed outright."""
    from filelock import FileLock

    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent, ignore_errors=True)
