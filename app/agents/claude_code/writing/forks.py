"""Finds the session that the client made a fork from."""

import re
from collections.abc import Callable
from pathlib import Path

from ctxvet.session.reference import UUID_SHAPE
from ctxvet.transcripts.lines import LineFile

_REACH = 2**21
_ID = f"({UUID_SHAPE})".encode()
# Inside a string a quote is escaped, so no text in a message can match.
_RECORDED_IN = re.compile(rb'"(?:session_id|forkedFrom": ?\{"sessionId)": ?"' + _ID)
_RECORD = re.compile(rb'"uuid": ?"' + _ID)


def forked_from(path: Path, among: Callable[[str], bool]) -> Path | None:
    """A fork's records keep their uuids, and from today's client the id of the session that they were recorded in."""
    head = _head(path)
    named = [found.decode() for found in _RECORDED_IN.findall(head)]
    if named:
        others = [session for session in named if session != path.stem]
        return path.with_stem(others[-1]) if others else None
    first = _RECORD.search(head)
    if first is None:
        return None
    # Only a fork that starts at a compaction starts far into its parent.
    starts_late = b'"compact_boundary"' in head[: head.find(b"\n", first.end())]
    siblings = (sibling for sibling in sorted(path.parent.glob("*.jsonl")) if sibling != path and among(sibling.stem))
    return next((sibling for sibling in siblings if _holds_own(sibling, first[0], starts_late)), None)


def _holds_own(path: Path, record: bytes, anywhere: bool) -> bool:
    """Whether `record` is in this file, which is not itself a fork or a session that ctxvet wrote."""
    head = _head(path)
    if b'"ctxvet":{' in head or any(found.decode() != path.stem for found in _RECORDED_IN.findall(head)):
        return False
    return record in head or (anywhere and LineFile(path).rfind(record, path.stat().st_size) >= 0)


def _head(path: Path) -> bytes:
    return LineFile(path).read(0, _REACH)
