"""Finds the session that the client made a fork from.

A record's `session_id` is only that of the session in which its process started. It stays the same after `/clear` and
`/resume`, so it proves nothing. What makes a fork is that it opens with another session's records.
"""

import re
from collections.abc import Callable
from pathlib import Path

from ctxvet.session.reference import UUID_SHAPE
from ctxvet.transcripts.lines import LineFile

_REACH = 2**21
_ID = f'": ?"({UUID_SHAPE})'.encode()
# Inside a string a quote is escaped, so no text in a message can match.
_BRANCHED_FROM = re.compile(rb'"forkedFrom": ?\{"sessionId' + _ID)
_STARTED_IN = re.compile(rb'"session_id' + _ID)
_RECORD = re.compile(rb'"uuid' + _ID)
_PROMPT_IDS = re.compile(rb'"promptId' + _ID + rb'[^\n]*?"turnPromptId' + _ID)


def forked_from(path: Path, among: Callable[[str], bool]) -> Path | None:
    """`/branch` names the parent. `--fork-session` leaves two files with the same start, and no word on either."""
    head = _head(path)
    if branched := _BRANCHED_FROM.search(head):
        return path.with_stem(branched[1].decode())
    first = _RECORD.search(head)
    if first is None or _is_original(path, head):
        return None
    named = {found.decode() for found in _STARTED_IN.findall(head)}
    siblings = [one for one in path.parent.glob("*.jsonl") if one != path and (one.stem in named or among(one.stem))]
    # Only a fork that starts at a compaction starts far into its parent.
    if b'"compact_boundary"' in head[: head.find(b"\n", first.end())]:
        parents = [one for one in siblings if _first_record(one) != first[1] and _holds(one, first[1])]
        return max(parents, key=lambda one: one.stem in named, default=None)
    relatives = [one for one in siblings if _first_record(one) == first[1]]
    continued = [one for one in relatives if _holds(path, _last_record(one))]
    originals = [one for one in relatives if _is_original(one, _head(one))]
    return max(continued or originals, key=lambda one: one.stat().st_size, default=None)


def _is_original(path: Path, head: bytes) -> bool:
    """Whether the session is known to be no copy. A fork gives the prompts that it copies a new `promptId`."""
    if _BRANCHED_FROM.search(head):
        return False
    if ids := _PROMPT_IDS.search(head):
        return ids[1] == ids[2]
    started_in = _STARTED_IN.search(head)
    return started_in is not None and started_in[1].decode() == path.stem


def _first_record(path: Path) -> bytes:
    found = _RECORD.search(_head(path))
    return found[1] if found else b""


def _last_record(path: Path) -> bytes:
    replies = (line for _, line in LineFile(path).backward(path.stat().st_size) if b'"assistant"' in line)
    return next((found[1] for line in replies if (found := _RECORD.search(line))), b"no record")


def _holds(path: Path, record: bytes) -> bool:
    return LineFile(path).rfind(record, path.stat().st_size) >= 0


def _head(path: Path) -> bytes:
    return LineFile(path).read(0, _REACH)
