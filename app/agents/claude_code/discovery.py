"""Finds Claude Code's sessions."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxvet.agents.agent import Discovered, entries_in, transcripts_in
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store.files import read_json

_LONGEST_FOLDER_NAME = 200  # the client cuts a longer one short and adds a hash


def folder_name(project: Path) -> str:
    """The client counts in UTF-16, so an emoji becomes two dashes."""
    name = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", str(project))
    return name[:_LONGEST_FOLDER_NAME]


def sessions(agent: str, claude_folder: Path, project: Path) -> Iterator[Discovered]:
    # Each accent of a decomposed name becomes a dash of its own.
    names = {folder_name(Path(unicodedata.normalize(form, str(project)))).lower() for form in ("NFC", "NFD")}
    names.add(os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME", "").lower())
    for folder in entries_in(claude_folder / "projects"):
        nearby = folder.name[:_LONGEST_FOLDER_NAME].lower() in names
        for path, modified in transcripts_in(Path(folder.path)):
            if not path.name.startswith("agent-"):
                yield Discovered(SessionRef(agent, path), path.stem, modified, nearby)


def moved_to(session: Path) -> Path | None:
    """The client moves a session to another project's folder on `/cd`, and on entering or leaving a worktree."""
    projects = session.parent.parent
    places = (Path(folder.path, session.name) for folder in entries_in(projects))
    return next(filter(Path.is_file, places), None) if projects.name == "projects" else None


def subagents_stamp(session: Path) -> str:
    """A subagent may work on while the session's own file rests."""
    folder = str(session).removesuffix(".jsonl") + f"{os.sep}subagents"
    if not os.access(folder, os.F_OK):
        return ""
    files = [f"{inner}{os.sep}{name}" for inner, _, names in os.walk(folder) for name in names]
    statuses = list(map(os.stat, files))
    return f" {len(files)} {sum(status.st_size + status.st_mtime_ns for status in statuses)}"


def running_sessions(claude_folder: Path) -> set[str]:
    """Returns the ids that a client has registered. One that crashed leaves its entry behind."""
    running = set()
    for entry in entries_in(claude_folder / "sessions"):
        with suppress(CtxvetError, OSError):
            if entry.name.endswith(".json") and (record := read_json(Path(entry.path), dict[str, Any])):
                if os.name == "posix" and isinstance(pid := record.get("pid"), int) and 0 < pid < 2**31:
                    os.kill(pid, 0)  # signal 0 only asks whether the process exists
                running.add(str(record.get("sessionId")))
    return running
