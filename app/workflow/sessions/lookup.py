"""Finds the agents' sessions, and turns what a person typed into one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.agents.registry import split_name
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session, moment
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession


def open_session(workspace: Workspace, name: str) -> OpenSession:
    """`name` is a path, an id or its prefix, `latest`, or `-` for all of standard input."""
    if name == "-":
        from .piped import read_piped

        return read_piped(workspace)
    if os.path.exists(split_name(Path(name))[0]) and name:  # noqa: PTH110 (Path raises on a long name)
        return OpenSession.at_path(workspace, Path(name))
    if name == "latest":
        if latest := _latest(workspace):
            return latest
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
    # An undo may lead back to a session without changing it, and that one must come before the one that was undone.
    returned = {undo.session_id: moment(undo.time) for undo in workspace.events.latest_undos()}
    for index, session in enumerate(found):
        if returned.get(session.id, 0) > session.modified:
            found[index] = replace(session, modified=returned[session.id])
    return sorted(found, key=lambda session: (not session.nearby, -session.modified))


def _latest(workspace: Workspace) -> OpenSession | None:
    """A subagent's thread is often newer than the one that started it, and is not what the person means."""
    found = sorted(discover(workspace), key=lambda session: (session.subagent, -session.modified))
    nearby = _with_conversation(workspace, [session for session in found if session.nearby])
    here = (opened for opened, session in nearby if session.cwd == str(Path.cwd()))
    latest = next(here, None) or next((opened for opened, _ in _with_conversation(workspace, found)), None)
    return latest and OpenSession.at_path(workspace, Path(str(latest.ref)))  # afresh: a glance reads only the end


def _with_conversation(workspace: Workspace, found: list[Discovered]) -> Iterator[tuple[OpenSession, Session]]:
    for candidate in found:
        with suppress(CtxvetError, OSError):
            opened = OpenSession.at_path(workspace, Path(str(candidate.ref)))
            if (session := opened.glance().session).items:
                yield opened, session


def nothing_found(workspace: Workspace) -> str:
    folders = " or ".join(str(agent.folder) for agent in workspace.agents() if agent.key != "messages")
    return "; ".join([f"no sessions in {folders}", *unreadable_stores(workspace), "try `ctxvet demo`"])


def unreadable_stores(workspace: Workspace) -> list[str]:
    """Why an agent's sessions are missing from every list."""
    return [reason for agent in workspace.agents() if (reason := agent.unreadable())]
