"""Turns what a person typed into a session, and lists sessions from the ends of their files."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ..errors import CtxvetError
from ..store.discovery import Found, find_sessions, running_sessions
from .opened import Opened
from .workspace import Workspace

_LIVE_SECONDS = 120


class Listed(Struct, frozen=True):
    id: str
    path: str
    title: str
    cwd: str
    model: str
    modified: float
    context_tokens: int
    measured: bool
    window: int
    state: str
    live: bool
    this_project: bool


def open_session(workspace: Workspace, name: str) -> Opened:
    """`name` is a path, an id or its prefix, `latest`, or `-` for all of standard input."""
    if name == "-":
        from .piped import read_piped

        return read_piped(workspace)
    if os.path.exists(name):  # noqa: PTH110 (Path raises on a long name)
        return Opened.at_path(workspace, Path(name))
    if name == "latest":
        if latest := _latest(workspace):
            return Opened.at_path(workspace, Path(latest.path))
        raise CtxvetError(nothing_found(workspace))
    if not name or os.sep in name or "." in name:
        raise CtxvetError(f"{name}: no such file")
    paths = [
        *(Path(found.path) for found in discover(workspace)),
        *(workspace.data / "sessions").glob("*.json*"),
    ]
    # A Codex file's name ends in its id.
    matches = [path for path in paths if path.stem.startswith(name) or path.stem[-36:].startswith(name)]
    matches = [path for path in matches if path.stem == name] or matches
    if (count := len({path.stem for path in matches})) > 1:
        raise CtxvetError(f"{name}: the start of {count} session ids; give more of it")
    if not matches:
        raise CtxvetError(f"{name}: no such file or session id")
    return Opened.at_path(workspace, matches[0])


def discover(workspace: Workspace) -> list[Found]:
    return find_sessions(workspace.claude, workspace.codex, Path.cwd())


def list_sessions(workspace: Workspace, found: list[Found]) -> Iterator[Listed]:
    """In the order given, less the files that hold no conversation."""
    running, here = running_sessions(workspace.claude), str(Path.cwd())
    for candidate in found:
        try:
            snapshot = Opened.at_path(workspace, Path(candidate.path)).glance()
        except (CtxvetError, OSError):
            continue
        session, ledger, lines = snapshot.session, snapshot.ledger, snapshot.lines
        if session.items:
            yield Listed(
                session.id,
                candidate.path,
                session.title,
                session.cwd,
                session.model,
                candidate.modified,
                ledger.total,
                ledger.measured,
                lines.window,
                lines.state(ledger.total),
                session.id in running or time.time() - candidate.modified < _LIVE_SECONDS,
                session.cwd == here,
            )


def by_relevance(session: Listed) -> tuple[bool, float]:
    return not session.this_project, -session.modified


def _latest(workspace: Workspace) -> Listed | None:
    """A subagent's thread is often newer than the one that started it, and is not what the person means."""
    found = sorted(discover(workspace), key=lambda session: (session.subagent, -session.modified))
    nearby = list_sessions(workspace, [session for session in found if session.nearby])
    here = (session for session in nearby if session.this_project)
    return next(here, None) or next(list_sessions(workspace, found), None)


def nothing_found(workspace: Workspace) -> str:
    folders = f"{workspace.claude / 'projects'} or {workspace.codex / 'sessions'}"
    return f"no sessions in {folders}; try `ctxvet demo`"
