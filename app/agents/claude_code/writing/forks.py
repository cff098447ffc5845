"""Finds the session that the client made a fork from."""

import re
from collections.abc import Callable
from pathlib import Path

from ctxvet.transcripts.lines import LineFile

_REACH = 2**21
_ID = rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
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
    for sibling in sorted(path.parent.glob("*.jsonl")) if first else ():
        if first and sibling != path and among(sibling.stem) and _holds_own(sibling, first[0]):
            return sibling
    return None


def _holds_own(path: Path, record: bytes) -> bool:
    """Whether `record` is in this file, which is not itself a fork or a session that ctxvet wrote."""
    head = _head(path)
    if b'"ctxvet":{' in head or any(found.decode() != path.stem for found in _RECORDED_IN.findall(head)):
        return False
    return record in head or LineFile(path).rfind(record, path.stat().st_size) >= 0


def _head(path: Path) -> bytes:
    return LineFile(path).read(0, _REACH)
