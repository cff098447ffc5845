"""Finds the agents' sessions, and turns what a person typed into one."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.agent import Discovered
from ctxvet.agents.registry import split_name
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session, moment
from ctxvet.store.mailbox import name_of, running_sessions
from ctxvet.store.places import same_path
from ctxvet.text import one_line
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession
from .piped import read_piped


def open_session(workspace: Workspace, name: str, to_change: bool = False) -> OpenSession:
    """`name` is a path, an id or its prefix, `latest`, or `-` for all of standard input.

    For a command that is `to_change` something, `latest` is never a guess among other projects' sessions.
    """
    if name == "-":
        return read_piped(workspace)
    if os.path.exists(split_name(Path(name))[0]) and name:  # noqa: PTH110 (Path raises on a long name)
        return OpenSession.at_path(workspace, name)
    if name == "latest":
        glanced = _latest(workspace, to_change)  # of which only the end was read
        return OpenSession.at_path(workspace, glanced.ref)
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
    return OpenSession.at_path(workspace, matches[0][1])


def discover(workspace: Workspace, project: Path | None = None) -> list[Discovered]:
    """Returns those that may belong to this project first, then the newest first."""
    found = [session for agent in workspace.agents() for session in agent.discover(project or Path.cwd())]
    # An undo may lead back to a session without changing it, and that one must come before the one that was undone.
    returned = {undo.session_id: moment(undo.time) for undo in workspace.events.latest_undos()}
    for index, session in enumerate(found):
        if returned.get(session.id, 0) > session.modified:
            found[index] = replace(session, modified=returned[session.id])
    return sorted(found, key=lambda session: (not session.nearby, -session.modified))


def _latest(workspace: Workspace, to_change: bool) -> OpenSession:
    """Returns the newest of this folder, or else of its repository, or else of all. One that is held comes first."""
    held = {running.name: running.hold for running in running_sessions(workspace.data) if running.hold}
    here = Path.cwd()
    repository = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    for project in dict.fromkeys((here, repository)):
        # A subagent's thread is often newer than the one that started it, and is not what the person means.
        found = discover(workspace, project)
        found.sort(key=lambda one: (bool(held) and name_of(one.ref) not in held, one.subagent, -one.modified))
        for opened, session in _with_conversation(workspace, [one for one in found if one.nearby]):
            if same_path(session.cwd, project):
                if held and name_of(opened.ref) not in held:
                    waiting = next(iter(held.values())).session_id
                    _warn(f"`latest` is this project's session. Another one waits for you: ctxvet {waiting}")
                return opened
    others = _with_conversation(workspace, found)
    latest, session = next(others, (None, Session()))
    if latest is None:
        raise CtxvetError(nothing_found(workspace))
    if to_change and name_of(latest.ref) not in held and any(not same_path(one.cwd, session.cwd) for _, one in others):
        raise CtxvetError(f"no session belongs to this folder; the latest is {session.id}, in {session.cwd}")
    _warn(f"no session belongs to this folder, so `latest` is that of {session.cwd}")
    return latest


def _warn(message: str) -> None:
    print(f"ctxvet: {one_line(message, 500)}", file=sys.stderr)


def _with_conversation(workspace: Workspace, found: list[Discovered]) -> Iterator[tuple[OpenSession, Session]]:
    for candidate in found:
        with suppress(CtxvetError, OSError):
            opened = OpenSession.at_path(workspace, candidate.ref)
            if (session := opened.glance().session).items:
                yield opened, session


def nothing_found(workspace: Workspace) -> str:
    folders = " or ".join(str(agent.folder) for agent in workspace.agents() if agent.key != "messages")
    return "; ".join([f"no sessions in {folders}", *unreadable_stores(workspace), "try `ctxvet demo`"])


def unreadable_stores(workspace: Workspace) -> list[str]:
    """Returns why an agent's sessions are missing from every list."""
    return [reason for agent in workspace.agents() if (reason := agent.unreadable())]
