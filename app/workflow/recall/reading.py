"""Finds the history that a name, a reference or a lineage's key belongs to, and picks lines of what is read there."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from ctxvet.compaction.references import lineage_key
from ctxvet.errors import CtxvetError
from ctxvet.store.files import file_name, read_json, write_json
from ctxvet.workflow.sessions.kept import deleted_sessions, find_or_copy, open_copy
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .record import SessionRecord

_FOLDER = "searched"
_LINE_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:([-:])\s*(\d{1,9})?)?\s*")


class _Searched(Struct):
    """Where a session lies whose references were given out."""

    session: str
    version: Literal[1] = 1


def record_of(workspace: Workspace, name: str) -> SessionRecord:
    """Opens the session that a person named, or its kept copy where the client has deleted it."""
    try:
        return SessionRecord(open_session(workspace, name))
    except CtxvetError:
        for history, copy in deleted_sessions(workspace):
            if copy.is_named(name):
                return SessionRecord(OpenSession(workspace, open_copy(workspace, history, copy)), name=copy.source)
        raise


def note_searched(record: SessionRecord) -> None:
    """Lets `show` find this session from one of its references."""
    name = record.sources[0].name
    path = record.opened.workspace.data / _FOLDER / f"{lineage_key(record.lineage)}-{file_name(name)}.json"
    if not path.exists():
        with suppress(OSError):  # `show REF SESSION` still works
            write_json(path, _Searched(name))


def records_of(workspace: Workspace, key: str) -> Iterator[SessionRecord]:
    """Yields one for each branch of the lineages whose key starts like this, the latest approval first."""
    covered: set[str] = set()
    for event in reversed(workspace.events.read()[0]):
        if event.target and lineage_key(event.lineage).startswith(key):
            for name, session_id in ((event.target, event.session_id), (event.source, event.session)):
                if name not in covered and (record := _record(workspace, name, session_id)):
                    covered.update(source.name for source in record.sources)
                    yield record
    # A source that went on after its approval holds more than the lineage's record of it.
    for path in sorted((workspace.data / _FOLDER).glob(f"{key}*.json")):
        with suppress(CtxvetError):
            if (noted := read_json(path, _Searched)) and (record := _record(workspace, noted.session, "")):
                yield record


def _record(workspace: Workspace, name: str, session_id: str) -> SessionRecord | None:
    with suppress(CtxvetError, OSError):
        if found := find_or_copy(workspace, name, session_id):
            return SessionRecord(OpenSession(workspace, found), name=name)
    return None


def line_range(given: str, text: str) -> range:
    """Returns the numbers of the lines of `text` that `A-B`, `A-` or `A` names, counted from 1. "" names all."""
    count = len(lines_of(text))
    if not given:
        return range(1, count + 1)
    parts = _LINE_RANGE.fullmatch(given)
    if not parts or int(parts[1]) < 1 or (parts[3] and int(parts[3]) < int(parts[1])):
        raise CtxvetError(f"{given}: give lines as A-B, counted from 1, such as 20-60")
    first = int(parts[1])
    if first > count:
        raise CtxvetError(f"there is no line {first:,}: the text has {count:,}")
    last = int(parts[3] or count) if parts[2] else first
    return range(first, min(last, count) + 1)


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line, as in the hits of a search."""
    return text.removesuffix("\n").split("\n")
