"""Everything that a checkpoint must speak for: the context, and what earlier compactions took from it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Compaction, Session
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.store.history import DamagedCopyError
from ctxvet.transcripts.transcript import Transcript

from .sessions.forks import ancestors
from .sessions.kept import find_session, kept_copy, source_of
from .sessions.open_session import OpenSession
from .workspace import Workspace

# Beyond the previous context and this many items, only the person's words are still of use.
_ITEMS_IN_FULL = 1000


class LineageItems:
    """Items in order, from as far back as the last approved checkpoint, which speaks for the rest."""

    def __init__(self, opened: OpenSession, session: Session, only: Sequence[Item] | None = None) -> None:
        self._opened = opened
        self._sources: dict[str, Transcript] = {}
        runs = [list(session.items if only is None else only)]
        known = {item.id for item in runs[0]}
        contexts = predecessors(opened, session, _ITEMS_IN_FULL)
        while only is None and not _opens_with_checkpoint(session) and (found := next(contexts, None)):
            transcript, session = found
            runs.append([item for item in session.items if item.id not in known])
            known.update(item.id for item in runs[-1])
            self._sources.update((item.id, transcript) for item in runs[-1])
        self.items = [item for run in reversed(runs) for item in run]

    def read(self, item: Item) -> Body:
        return self._sources.get(item.id, self._opened.transcript).body(item)


def predecessors(opened: OpenSession, session: Session, in_full: float = inf) -> Iterator[tuple[Transcript, Session]]:
    """Every earlier context of the lineage, newest first: from the live sessions, or else from the kept copies.

    Once they have held `in_full` items, the rest hold only summaries and the person's words.
    """
    workspace, transcript = opened.workspace, opened.transcript
    visited: set[str] = set()
    while True:
        whole = in_full > 0
        if not whole and session.compaction and transcript is opened.transcript:
            contexts = _words_before(opened, session.compaction)
            yield from ((transcript, context) for context in contexts)
            session = contexts[-1] if contexts else session
        earlier = transcript.earlier(session, sized=False) if whole else transcript.earlier_words(session)
        if earlier:
            session = earlier
            in_full -= len(earlier.items)  # an approval's source is not counted: a micro-compact's repeats its items
        elif found := _approved_from(workspace, session, visited) or _forked_from(workspace, transcript, session):
            transcript, session = found
        else:
            return
        yield transcript, session if whole else _only_words(session)


def _words_before(opened: OpenSession, compaction: Compaction) -> list[Session]:
    """The contexts before one of this session's compactions, newest first. A long session's are read only once."""
    from .index.growth import is_long, keep, recalled

    live, uses_index = opened.snapshot.session, is_long(opened)
    known: dict[int, Session] = (recalled(opened, "words", dict[int, Session]) if uses_index else None) or {}
    count, contexts = len(known), []
    ending: Compaction | None = compaction
    while ending:
        if ending.position not in known:
            earlier = opened.transcript.earlier_words(replace(live, compaction=ending))
            if earlier is None:
                break
            known[ending.position] = _only_words(earlier)
        contexts.append(known[ending.position])
        ending = contexts[-1].compaction
    if uses_index and len(known) > count:
        keep(opened, "words", known)
    return contexts


def is_words(item: Item) -> bool:
    return item.typed or item.kind is Kind.SUMMARY


def _only_words(session: Session) -> Session:
    return replace(session, items=tuple(filter(is_words, session.items)))


def _approved_from(workspace: Workspace, session: Session, visited: set[str]) -> tuple[Transcript, Session] | None:
    """The source is named by our own log, never by the session."""
    if not session.origin or session.origin.event in visited:
        return None
    visited.add(session.origin.event)
    event = workspace.events.get(session.origin.event) or workspace.events.get_pending(session.origin.event)
    if event is None:
        return None
    try:
        transcript = source_of(workspace, event).until(event.source_end)
        return transcript, transcript.read()
    except DamagedCopyError:
        raise
    except (CtxvetError, OSError):
        return None


def _forked_from(workspace: Workspace, transcript: Transcript, session: Session) -> tuple[Transcript, Session] | None:
    """A fork starts at its parent's last compaction. What came before that is in the parent alone."""
    if not session.compaction or session.origin:
        return None
    for ref, lineage in ancestors(workspace, transcript.ref):
        with suppress(CtxvetError, OSError):
            parent = find_session(workspace, str(ref), "") or kept_copy(workspace, lineage, str(ref))
            if parent and (before := _before_compaction(parent, session.compaction)):
                return parent, before
    return None


def _before_compaction(transcript: Transcript, compaction: Compaction) -> Session | None:
    """`compaction` is a copy of one in `transcript`, so it is known by its time."""
    context: Session | None = transcript.read()
    while context and context.compaction:
        is_it = context.compaction.time == compaction.time
        context = transcript.earlier(context, sized=False)
        if is_it:
            return context
    return None


def _opens_with_checkpoint(session: Session) -> bool:
    """A checkpoint of a range, after a native summary, does not speak for what that summary replaced."""
    return next((item.topic for item in session.items if item.kind is Kind.SUMMARY), None) is Topic.CHECKPOINT
