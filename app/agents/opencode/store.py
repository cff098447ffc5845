"""The sessions in OpenCode's own database."""

import os
from collections.abc import Iterator
from pathlib import Path

from ctxvet.agents.agent import Discovered
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef

from .database import Database

# The client numbers the events of each session, and every change to its rows is one.
_SESSIONS = """select id, parent_id, directory, max(time_updated, coalesce(time_idle, 0), coalesce((
    select time_updated from session_message where session_id = s.id order by seq desc limit 1), 0)),
    (select seq from event_sequence where aggregate_id = s.id) from session_v2 s"""
_TIED = (
    ("schedule", "status = 'active'", "Scheduled tasks go on running in the original session."),
    ("session_inbox", "type = 'user'", "Prompts that are queued stay with the original session."),
    ("instruction_entry", "not removed", "Instructions that a plugin or program attached stay with the original."),
)


def is_store(database: Database) -> bool:
    tables = database.tables()
    if "session_v2" not in tables and {"session", "message", "part"} <= tables:
        raise CtxvetError(f"{database.path}: this is a store of OpenCode 1; ctxvet reads those of OpenCode 2")
    return {"session_v2", "session_message"} <= tables


def newest_session(database: Database) -> str:
    found = sorted(database.rows(_SESSIONS), key=lambda row: (row[1] is None, row[3]))
    if not found:
        raise CtxvetError(f"{database.path}: holds no sessions")
    return str(found[-1][0])


def sessions(agent: str, database: Database, project: Path) -> Iterator[Discovered]:
    for id, parent, directory, updated, _ in database.rows(_SESSIONS):
        is_nearby = os.path.normcase(directory) == os.path.normcase(project)
        yield Discovered(SessionRef(agent, database.path, id), id, updated / 1000, is_nearby, parent is not None)


def stamps(database: Database) -> dict[str, str]:
    """For each session, a text that changes when it or one of its subagents does."""
    rows = database.rows(_SESSIONS)
    parents = {id: parent for id, parent, *_ in rows}
    found = dict.fromkeys(parents, "")
    for id, _, _, updated, events in rows:
        seen = set()
        while id in parents and id not in seen:
            found[id] += f"{updated}:{events} "
            seen.add(id)
            id = parents[id]
    return found


def tied_to(database: Database, session_id: str) -> Iterator[str]:
    """What the client keeps for a session outside its messages, and an import has no place for."""
    tables = database.tables()
    for name, condition, sentence in _TIED:
        if name in tables and database.rows(f"select 1 from {name} where session_id = ? and {condition}", session_id):
            yield sentence
