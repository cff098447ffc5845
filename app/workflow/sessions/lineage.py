"""Everything that a checkpoint must speak for: the context, and what earlier compactions took from it."""

from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path

from msgspec.structs import replace

from ctxvet.agents.registry import open_transcript
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.transcripts.transcript import Transcript

from .open_session import OpenSession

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
    """The context before each compaction, newest first, through the files that approvals were made from.

    Once they have held `in_full` items, the rest hold only summaries and the person's words.
    """
    transcript = opened.transcript
    visited: set[str] = set()
    while True:
        whole = in_full > 0
        if earlier := transcript.earlier(session, sized=False) if whole else transcript.earlier_words(session):
            session = earlier
        elif session.origin and session.origin.event not in visited:
            visited.add(session.origin.event)
            # The path comes from our own log, never from the file.
            if not (event := opened.workspace.events.get(session.origin.event)):
                return
            try:
                transcript = open_transcript(Path(event.source)).until(event.source_end)
                session = transcript.read()
            except (CtxvetError, OSError):
                return  # the client removes old sessions
        else:
            return
        if not whole:
            session = replace(session, items=tuple(i for i in session.items if i.typed or i.kind is Kind.SUMMARY))
        in_full -= len(session.items) * (earlier is not None)  # a micro-compact's source repeats its items
        yield transcript, session


def _opens_with_checkpoint(session: Session) -> bool:
    """A checkpoint of a range, after a native summary, does not speak for what that summary replaced."""
    return next((item.topic for item in session.items if item.kind is Kind.SUMMARY), None) is Topic.CHECKPOINT
