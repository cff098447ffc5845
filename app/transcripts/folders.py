"""Lists folders that may be missing, or change while they are read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def entries_in(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def transcripts_in(folder: Path, suffixes: tuple[str, ...] = (".jsonl",)) -> Iterator[tuple[Path, float]]:
    """Each with the time of its last change."""
    for entry in entries_in(folder):
        with suppress(OSError):  # deleted since it was listed
            if entry.name.endswith(suffixes) and entry.is_file():
                yield Path(entry.path), entry.stat().st_mtime
