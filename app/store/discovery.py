"""Finds the sessions on this machine."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from ..errors import CtxvetError
from .files import read_json

_CODEX_FILES_OPENED = 200
_CODEX_HEAD_BYTES = 2048
_CODEX_SUBAGENT = re.compile(rb'"source": ?\{"subagent"')


class Found(Struct, frozen=True):
    path: str
    modified: float
    nearby: bool  # it seems to be this project's; another project may map to the same folder name
    subagent: bool = False


def find_sessions(claude_folder: Path, codex_folder: Path, project: Path) -> list[Found]:
    """Those that may belong to `project` first, then the newest first."""
    # The client cuts a long folder name short and adds a hash.
    name = re.sub(r"[^A-Za-z0-9]", "-", str(project))[:200]
    found = [
        Found(entry.path, modified, folder.name[:200] == name)
        for folder in _entries(claude_folder / "projects")
        for entry, modified in _transcripts(Path(folder.path))
        if not entry.name.startswith("agent-")
    ]
    found += _codex_sessions(codex_folder / "sessions", project)
    return sorted(found, key=lambda session: (not session.nearby, -session.modified))


def _codex_sessions(folder: Path, project: Path) -> Iterator[Found]:
    """Codex files its sessions by day, so the project shows only in a file's first line."""
    files = [found for day, _, _ in os.walk(folder) for found in _transcripts(Path(day))]
    files.sort(key=lambda found: -found[1])
    spellings = {json.dumps(str(project), ensure_ascii=escaped).encode(errors="replace") for escaped in (False, True)}
    for number, (entry, modified) in enumerate(files):
        head = b""
        if number < _CODEX_FILES_OPENED:
            with suppress(OSError), Path(entry.path).open("rb") as file:
                head = file.read(_CODEX_HEAD_BYTES)
        nearby = any(spelling in head for spelling in spellings)
        yield Found(entry.path, modified, nearby, _CODEX_SUBAGENT.search(head) is not None)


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
