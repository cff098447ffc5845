"""Finds the sessions on this machine."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from ..errors import CtxvetError
from .files import read_json


class Found(Struct, frozen=True):
    path: str
    modified: float
    nearby: bool  # its folder is named after this project; another project may map to the same name


def find_sessions(claude_folder: Path, codex_folder: Path, project: Path) -> list[Found]:
    """Those that may belong to `project` first, then the newest first. No file is opened."""
    # The client cuts a long folder name short and adds a hash.
    name = re.sub(r"[^A-Za-z0-9]", "-", str(project))[:200]
    found = [
        Found(entry.path, modified, folder.name[:200] == name)
        for folder in _entries(claude_folder / "projects")
        for entry, modified in _transcripts(Path(folder.path))
        if not entry.name.startswith("agent-")
    ]
    for day, _, _ in os.walk(codex_folder / "sessions"):
        found += [Found(entry.path, modified, False) for entry, modified in _transcripts(Path(day))]
    return sorted(found, key=lambda session: (not session.nearby, -session.modified))


def running_sessions(claude_folder: Path) -> set[str]:
    """The ids that a client has registered. One that crashed leaves its entry behind."""
    running = set()
    for entry in _entries(claude_folder / "sessions"):
        with suppress(CtxvetError, OSError):
            if entry.name.endswith(".json") and (record := read_json(Path(entry.path), dict[str, Any])):
                if os.name == "posix" and isinstance(pid := record.get("pid"), int) and 0 < pid < 2**31:
                    os.kill(pid, 0)  # signal 0 only asks whether the process exists
                running.add(str(record.get("sessionId")))
    return running


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _transcripts(folder: Path) -> Iterator[tuple[os.DirEntry[str], float]]:
    for entry in _entries(folder):
        with suppress(OSError):  # deleted since it was listed
            if entry.name.endswith(".jsonl") and entry.is_file():
                yield entry, entry.stat().st_mtime
