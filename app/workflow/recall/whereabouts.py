"""Finds the sessions that a reference or a lineage's key belongs to, where no session is named."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from ctxvet.compaction.references import TAG_LENGTH, lineage_key
from ctxvet.errors import CtxvetError
from ctxvet.store.files import file_name, read_json, write_json
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .record import Found, SessionRecord

_FOLDER = "searched"


class _Searched(Struct):
    """Where a session lies whose references were given out."""

    session: str
    version: Literal[1] = 1


def note_searched(workspace: Workspace, lineage: str, session: str) -> None:
    """Lets `show` find this session from one of its references. `session` is the text of a `SessionRef`."""
    path = workspace.data / _FOLDER / f"{lineage_key(lineage)}-{file_name(session)}.json"
    if not path.exists():
        with suppress(OSError):  # `show REF SESSION` still works
            write_json(path, _Searched(session))


def find_anywhere(workspace: Workspace, ref: str) -> tuple[SessionRecord, Found] | None:
    for record in records_of(workspace, ref[:TAG_LENGTH]):
        if found := record.find(ref):
            return record, found
    return None


def records_of(workspace: Workspace, key: str) -> Iterator[SessionRecord]:
    """One for each branch of the lineages whose key starts like this, the latest approval first."""
    covered: set[str] = set()
    for opened in _sessions(workspace, key, covered):
        with suppress(CtxvetError, OSError):
            record = SessionRecord(opened)
            covered.update(source.name for source in record.sources)
            yield record


def _sessions(workspace: Workspace, key: str, covered: set[str]) -> Iterator[OpenSession]:
    from ctxvet.workflow.sessions.kept import find_session, source_of

    events, _ = workspace.events.read()
    for event in reversed(events):
        if event.target and event.target not in covered and lineage_key(event.lineage).startswith(key):
            with suppress(CtxvetError, OSError):
                target = find_session(workspace, event.target, event.session_id)
                if target or event.source not in covered:
                    yield OpenSession(workspace, target or source_of(workspace, event))
    # A source that went on after its approval holds more than the lineage's record of it.
    for path in sorted((workspace.data / _FOLDER).glob(f"{key}*.json")):
        with suppress(CtxvetError, OSError):
            if (noted := read_json(path, _Searched)) and (found := find_session(workspace, noted.session, "")):
                yield OpenSession(workspace, found)
