"""Searches every session. The index holds their text, which tells the few that are worth opening."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path

import zstandard
from msgspec import Struct

from ctxvet.agents.agent import Discovered
from ctxvet.agents.registry import split_name
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session
from ctxvet.workflow.index.gather import Progress, Study, forget_deleted, gather
from ctxvet.workflow.index.growth import ContextStudy, EndedContexts, resumed_history
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .matching import Closeness, Query
from .record import SessionRecord, has_own_text, identity, readable
from .search import DEFAULT_LIMIT, Hit, search
from .whereabouts import note_searched

_HITS_PER_SESSION = 3  # before those of other sessions
_BETWEEN_ITEMS = b"\0"
_SEPARATORS = bytes.maketrans(b'"\0', b"  ")
_WORD = rb"[a-z0-9_]"


class _Text(Struct, frozen=True):
    """What one session has held, in lower case, with single spaces and without quotes."""

    contexts: list[bytes]  # each compressed
    approval: str  # the event that made it from another session


class _Promise(IntEnum):
    """The best that a session's text may hold, from worst to best."""

    NOTHING = 0
    WORDS = 1  # all in one item
    PHRASE = Closeness.PHRASE
    WHOLE = Closeness.WHOLE


def search_everywhere(
    workspace: Workspace, query: str, limit: int = DEFAULT_LIMIT, progress: Progress | None = None
) -> list[Hit]:
    """The closest matches first. Of equals, this project's come first, and then those of the newest session."""
    sieve = _Sieve(Query(query))
    found = discover(workspace)
    forget_deleted(workspace, found)
    hits = _Hits(workspace, query, limit)
    lesser: list[tuple[_Promise, Discovered]] = []
    with closing(gather(workspace, _TEXT, found, progress)) as texts:
        for session, text in texts:
            promise = sieve.promise(text) if text else _Promise.NOTHING
            if promise is _Promise.WHOLE:
                hits.search(session)
            elif promise or (text and _continues_deleted(workspace, text)):
                lesser.append((promise, session))
            if hits.has_enough(_Promise.WHOLE):
                break
    for promise, session in sorted(lesser, key=lambda pair: -pair[0]):
        if not hits.has_enough(promise):
            hits.search(session)
    return hits.best()


class _Sieve:
    """Lets through every session in which `Query` matches an item, and few others."""

    def __init__(self, query: Query) -> None:
        terms = [term for term in map(_plain, query.terms) if term]
        self._terms = sorted(terms, key=len, reverse=True)
        self._phrase = b" ".join(terms)
        literal = re.escape(self._phrase)
        # With the literal first, the search for it is fast.
        self._whole = re.compile(rb"%s(?!%s)(?<!%s%s)" % (literal, _WORD, _WORD, literal))

    def promise(self, text: _Text) -> _Promise:
        promises = (self._promise(zstandard.decompress(context)) for context in text.contexts)
        return max(promises, default=_Promise.NOTHING)

    def _promise(self, text: bytes) -> _Promise:
        if (start := text.find(self._phrase)) >= 0:
            return _Promise.WHOLE if self._whole.search(text, start) else _Promise.PHRASE
        if len(self._terms) == 1 or not all(term in text for term in self._terms):
            return _Promise.NOTHING
        items = (item for item in text.split(_BETWEEN_ITEMS) if self._terms[0] in item)
        return _Promise(any(all(term in item for term in self._terms) for item in items))


class _Hits:
    """The hits so far. A fork or an approved session repeats items of another, which count once."""

    def __init__(self, workspace: Workspace, query: str, limit: int) -> None:
        self._workspace, self._query, self._limit = workspace, query, limit
        self._hits: list[tuple[Hit, int, SessionRecord]] = []  # each with its rank in its session
        self._seen: set[object] = set()

    def search(self, session: Discovered) -> None:
        with suppress(CtxvetError, OSError):
            opened = OpenSession.at_path(self._workspace, Path(str(session.ref)))
            opened.refresh()
            resumed_history(opened)
            record = SessionRecord(opened)
            new = [hit for hit in search(record, self._query, self._limit) if _sameness(hit) not in self._seen]
            self._seen.update(map(_sameness, new))
            self._hits += [(hit, rank, record) for rank, hit in enumerate(new)]

    def has_enough(self, closeness: int) -> bool:
        return sum(rank < _HITS_PER_SESSION and hit.score >= closeness for hit, rank, _ in self._hits) >= self._limit

    def best(self) -> list[Hit]:
        best = sorted(self._hits, key=lambda one: (-int(one[0].score), one[1] >= _HITS_PER_SESSION))[: self._limit]
        for record in dict.fromkeys(record for _, _, record in best):
            note_searched(self._workspace, record.lineage, str(record.opened.ref))
        return [hit for hit, _, _ in best]


def _sameness(hit: Hit) -> object:
    return identity(hit.item), hit.item.time or hit.session


def _continues_deleted(workspace: Workspace, text: _Text) -> bool:
    """What ctxvet kept of the original is then found only through this session."""
    with suppress(CtxvetError, OSError):
        event = workspace.events.get(text.approval) if text.approval else None
        return event is not None and not split_name(Path(event.source))[0].exists()
    return False


def _plain(text: str) -> bytes:
    lowered = text.lower()
    spaced = lowered if lowered.isascii() and lowered.isprintable() else " ".join(lowered.split())
    return b" ".join(spaced.encode(errors="replace").translate(_SEPARATORS).split())


def _read_text(opened: OpenSession) -> _Text:
    live = opened.snapshot.session
    ended = EndedContexts(opened, _CONTEXT_TEXT).every(live, resumed_history(opened))
    return _Text([*ended, _read_context(opened, live, None)], live.origin.event if live.origin else "")


def _read_context(opened: OpenSession, context: Session, argument: None) -> bytes:
    return zstandard.compress(_BETWEEN_ITEMS.join(_texts(opened, context)), 1)


def _texts(opened: OpenSession, context: Session) -> Iterator[bytes]:
    distinct = {(item.kind, item.checksum): item for item in context.items if has_own_text(item)}
    return (_plain(readable(item, opened.body(item).text)) for item in distinct.values())


_TEXT = Study("text", _Text, _read_text)
_CONTEXT_TEXT = ContextStudy("context text", bytes, _read_context, sized=False)
