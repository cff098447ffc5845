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
    """`name` is a path, an id or its prefix, or `latest`."""
    if os.path.exists(name):  # noqa: PTH110 (Path raises on a long name)
        return Opened.at_path(workspace, Path(name))
    if name == "latest":
        if latest := _latest(workspace):
            return Opened.at_path(workspace, Path(latest.path))
        raise CtxvetError(f"no sessions in {workspace.claude / 'projects'}; try `ctxvet demo`")
    if not name or os.sep in name or "." in name:
        raise CtxvetError(f"{name}: no such file")
    paths = [
        *(Path(found.path) for found in discover(workspace)),
        *(workspace.data / "sessions").glob("*.jsonl"),
    ]
    # A Codex file's name ends in its id.
    matches = [path for path in paths if path.stem.startswith(name) or path.stem[-36:].startswith(name)]
    if len({path.stem for path in matches}) > 1:
        raise CtxvetError(f"{name}: the start of {len(matches)} session ids; give more of it")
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
    found = discover(workspace)
    # Codex does not file sessions by project, so its newest ones are looked at too.
    likely = [f for f in found if f.nearby] + [f for f in found if f.path.startswith(str(workspace.codex))][
        :20
    ]
    newest_first = [sorted(group, key=lambda f: -f.modified) for group in (likely, found)]
    here = (session for session in list_sessions(workspace, newest_first[0]) if session.this_project)
    return next(here, None) or next(list_sessions(workspace, newest_first[1]), None)
