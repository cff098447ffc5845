"""Searches every session. The index holds their text, which tells the few that are worth opening."""

import re
from collections.abc import Iterable
from contextlib import closing, suppress
from enum import IntEnum

import zstandard

from ctxvet.agents.agent import Discovered
from ctxvet.agents.registry import open_transcript
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session
from ctxvet.workflow.index.gather import Analysis, Progress, forget_deleted, gather
from ctxvet.workflow.index.growth import ContextAnalysis, EndedContexts, resumed_history
from ctxvet.workflow.sessions.kept import deleted_sessions, find_or_copy
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .matching import Closeness, Query, comparable, may_hold
from .reading import note_searched
from .record import SessionRecord, has_own_text, identity, readable, side_files
from .search import DEFAULT_LIMIT, Hit, search

_HITS_PER_SESSION = 3  # before those of other sessions
_BETWEEN_ITEMS = b"\0"
_SEPARATORS = bytes.maketrans(b'"\0', b"  ")
_STRETCH = re.compile(r".{1,1000000}\S*", re.DOTALL)  # ends between words
_WORD = rb"[a-z0-9_]"


class _Promise(IntEnum):
    """The best that a session's text may hold, from worst to best."""

    NOTHING = 0
    WORDS = 1  # all in one item
    PHRASE = Closeness.PHRASE
    WHOLE = Closeness.WHOLE


def search_everywhere(
    workspace: Workspace, query: str, limit: int = DEFAULT_LIMIT, progress: Progress | None = None
) -> list[Hit]:
    """Returns the closest matches first. Of equals, this project's come first, and then those of the newest session."""
    sieve, stored_words = _Sieve(Query(query)), Query(query).stored_words
    found = discover(workspace)
    forget_deleted(workspace, found)
    hits = _Hits(workspace, query, limit)
    lesser: list[tuple[_Promise, Discovered]] = []
    with closing(gather(workspace, _TEXT, found, progress)) as texts:
        for session, text in texts:
            promise = sieve.promise(text or [])
            if promise is _Promise.WHOLE:
                hits.search(str(session.ref))
            elif promise:
                lesser.append((promise, session))
            if hits.has_enough(_Promise.WHOLE):
                break
    for history, copy in deleted_sessions(workspace):
        with suppress(CtxvetError, OSError):
            if not hits.has_enough(_Promise.WHOLE) and may_hold(history.contents(copy), stored_words):
                hits.search(copy.source)
    for promise, session in sorted(lesser, key=lambda pair: -pair[0]):
        if not hits.has_enough(promise):
            hits.search(str(session.ref))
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

    def promise(self, texts: list[bytes]) -> _Promise:
        promises = (self._promise(zstandard.decompress(text)) for text in texts)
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

    def search(self, name: str) -> None:
        with suppress(CtxvetError, OSError):
            if not (transcript := find_or_copy(self._workspace, name)):
                return
            record = SessionRecord(OpenSession(self._workspace, transcript), name=name)
            new = [hit for hit in search(record, self._query, self._limit) if _sameness(hit) not in self._seen]
            self._seen.update(map(_sameness, new))
            self._hits += [(hit, rank, record) for rank, hit in enumerate(new)]

    def has_enough(self, closeness: int) -> bool:
        return sum(rank < _HITS_PER_SESSION and hit.score >= closeness for hit, rank, _ in self._hits) >= self._limit

    def best(self) -> list[Hit]:
        best = sorted(self._hits, key=lambda one: (-int(one[0].score), one[1] >= _HITS_PER_SESSION))[: self._limit]
        for record in dict.fromkeys(record for _, _, record in best):
            note_searched(record)
        return [hit for hit, _, _ in best]


def _sameness(hit: Hit) -> object:
    return identity(hit.item), hit.item.time or hit.session


def _plain(text: str) -> bytes:
    """Returns text as the index holds it: comparable, with single spaces and without quotes."""
    stretches = (" ".join(comparable(stretch[0]).split()) for stretch in _STRETCH.finditer(text))
    return b" ".join(b" ".join(one.encode(errors="replace").translate(_SEPARATORS).split()) for one in stretches)


def _read_text(opened: OpenSession) -> list[bytes]:
    """Returns all that a session has held, with its subagents and large outputs, in compressed pieces."""
    workspace, live = opened.workspace, opened.snapshot.session
    texts = EndedContexts(opened, _CONTEXT_TEXT).every(live, resumed_history(opened))
    texts.append(_read_context(opened, live, None))
    for path in side_files(opened.transcript, (), subagents=False):
        texts.append(_packed(workspace, [path.read_text("utf-8", "replace")]))
    for path in side_files(opened.transcript, (), subagents=True):
        with suppress(CtxvetError):
            subagent = OpenSession(workspace, open_transcript(path))
            texts += [_read_context(subagent, context, None) for context in subagent.contexts(sized=False)]
    return texts


def _read_context(opened: OpenSession, context: Session, argument: None) -> bytes:
    distinct = {(item.kind, item.checksum): item for item in context.items if has_own_text(item)}
    return _packed(opened.workspace, (readable(item, opened.body(item).text) for item in distinct.values()))


def _packed(workspace: Workspace, texts: Iterable[str]) -> bytes:
    return zstandard.compress(_BETWEEN_ITEMS.join(map(_plain, map(workspace.removed.blank, texts))), 1)


_TEXT = Analysis("text", list[bytes], _read_text)
_CONTEXT_TEXT = ContextAnalysis("context text", bytes, _read_context, sized=False)
