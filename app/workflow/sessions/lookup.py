"""Turns what a person typed into a session, and lists sessions from the ends of their files."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ctxvet.agents.agent import Discovered
from ctxvet.agents.registry import split_name
from ctxvet.errors import CtxvetError
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession

_LIVE_SECONDS = 120


class SessionSummary(Struct, frozen=True):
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


def open_session(workspace: Workspace, name: str) -> OpenSession:
    """`name` is a path, an id or its prefix, `latest`, or `-` for all of standard input."""
    if name == "-":
        from .piped import read_piped

        return read_piped(workspace)
    if os.path.exists(split_name(Path(name))[0]) and name:  # noqa: PTH110 (Path raises on a long name)
        return OpenSession.at_path(workspace, Path(name))
    if name == "latest":
        if latest := _latest(workspace):
            return OpenSession.at_path(workspace, Path(latest.path))
        raise CtxvetError(nothing_found(workspace))
    if not name or os.sep in name or "." in name:
        raise CtxvetError(f"{name}: no such file")
    known = [(found.id, str(found.ref)) for found in discover(workspace)]
    known += [(path.stem, str(path)) for path in (workspace.data / "sessions").glob("*.json*")]
    matches = [(id, place) for id, place in known if id == name]
    matches = matches or [(id, place) for id, place in known if id.startswith(name)]
    if (count := len({id for id, _ in matches})) > 1:
        raise CtxvetError(f"{name}: the start of {count} session ids; give more of it")
    if not matches:
        raise CtxvetError(f"{name}: no such file or session id")
    return OpenSession.at_path(workspace, Path(matches[0][1]))


def discover(workspace: Workspace) -> list[Discovered]:
    """Those that may belong to this project first, then the newest first."""
    found = [session for agent in workspace.agents() for session in agent.discover(Path.cwd())]
    return sorted(found, key=lambda session: (not session.nearby, -session.modified))


def list_sessions(workspace: Workspace, found: list[Discovered]) -> Iterator[SessionSummary]:
    """In the order given, less the files that hold no conversation."""
    running, here = {id for agent in workspace.agents() for id in agent.running()}, str(Path.cwd())
    for candidate in found:
        try:
            snapshot = OpenSession.at_path(workspace, Path(str(candidate.ref))).glance()
        except (CtxvetError, OSError):
            continue
        session, ledger, lines = snapshot.session, snapshot.ledger, snapshot.thresholds
        if session.items:
            yield SessionSummary(
                session.id,
                str(candidate.ref),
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


def by_relevance(session: SessionSummary) -> tuple[bool, float]:
    return not session.this_project, -session.modified


def _latest(workspace: Workspace) -> SessionSummary | None:
    """A subagent's thread is often newer than the one that started it, and is not what the person means."""
    found = sorted(discover(workspace), key=lambda session: (session.subagent, -session.modified))
    nearby = list_sessions(workspace, [session for session in found if session.nearby])
    here = (session for session in nearby if session.this_project)
    return next(here, None) or next(list_sessions(workspace, found), None)


def nothing_found(workspace: Workspace) -> str:
    folders = " or ".join(str(agent.folder) for agent in workspace.agents() if agent.key != "messages")
    return f"no sessions in {folders}; try `ctxvet demo`"
