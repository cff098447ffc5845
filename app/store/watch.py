"""Wakes up when a session changes, be it a file or rows in a database."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

_RECHECK_SECONDS = 1


def changes(path: Path, stop: threading.Event, also: Path | None = None) -> Iterator[None]:
    """Yields after each change to the file or in the folder `also`, and about every second, until `stop` is set."""
    path, also = path.resolve(), also and also.resolve()
    seen, due = None, 0.0
    # The folder is watched, so that the file may be replaced, or deleted and made again.
    for changed in _events([path.parent, *filter(None, [also])], stop):
        state, now = state_of(path), time.monotonic()
        if state != seen or now >= due or not changed or any(Path(name).parent == also for name in changed):
            seen, due = state, now + _RECHECK_SECONDS
            yield


def _events(folders: list[Path], stop: threading.Event) -> Iterator[list[str]]:
    """The paths that changed; none after a quiet second."""
    import watchfiles

    while not stop.is_set():
        present = [folder for folder in folders if folder.is_dir()]
        try:
            for changed in watchfiles.watch(
                *(present or folders),
                watch_filter=None,
                debounce=20,
                step=3,
                stop_event=stop,
                rust_timeout=_RECHECK_SECONDS * 1000,
                yield_on_timeout=True,
                recursive=False,
            ):
                yield [name for _, name in changed]
                if present != [folder for folder in folders if folder.is_dir()]:
                    break
        except (OSError, RuntimeError):  # the folder is gone, or the system has no watches left
            stop.wait(_RECHECK_SECONDS)
            yield []


def state_of(path: Path) -> list[tuple[int, int, int] | None]:
    """SQLite commits to a write-ahead log beside the database. A reader may create an empty one, which is no news."""
    return [_stamp(path), _stamp(path.with_name(f"{path.name}-wal"))]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status.st_size else None
