"""Wakes up when a file changes."""

import threading
from collections.abc import Iterator
from pathlib import Path

_RECHECK_MS = 1000


def changes(path: Path, stop: threading.Event) -> Iterator[None]:
    """Yields after each change, and every second in case one went unnoticed, until `stop` is set."""
    import watchfiles

    path = path.resolve()
    while not stop.is_set():
        try:
            # The folder is watched, so that the file may be replaced, or deleted and made again.
            for _ in watchfiles.watch(
                path.parent,
                watch_filter=lambda _, changed: Path(changed).name == path.name,
                debounce=20,
                step=5,
                stop_event=stop,
                rust_timeout=_RECHECK_MS,
                yield_on_timeout=True,
                recursive=False,
            ):
                yield
        except (OSError, RuntimeError):  # the folder is gone, or the system has no watches left
            stop.wait(_RECHECK_MS / 1000)
            yield
