"""Everything that a checkpoint must speak for: the context, and what earlier compactions took from it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import CtxvetError
from ..formats import open_transcript
from ..formats.transcript import Transcript
from ..session.context import Session
from ..session.items import Body, Item, Kind
from .opened import Opened


class Recall:
    """Items in order, from as far back as the last approved checkpoint, which speaks for the rest."""

    def __init__(self, opened: Opened, session: Session, only: Sequence[Item] | None = None) -> None:
        self._opened = opened
        self._sources: dict[str, Transcript] = {}
        runs = [list(session.items if only is None else only)]
        known = {item.id for item in runs[0]}
        contexts = predecessors(opened, session)
        while only is None and not _opens_with_checkpoint(session) and (found := next(contexts, None)):
            transcript, session = found
            runs.append([item for item in session.items if item.id not in known])
            known.update(item.id for item in runs[-1])
            self._sources.update((item.id, transcript) for item in runs[-1])
        self.items = [item for run in reversed(runs) for item in run]

    def read(self, item: Item) -> Body:
        return self._sources.get(item.id, self._opened.transcript).body(item)


def predecessors(opened: Opened, session: Session) -> Iterator[tuple[Transcript, Session]]:
    """The context before each compaction, newest first, through the files that approvals were made from."""
    transcript = opened.transcript
    visited: set[str] = set()
    while True:
        if earlier := transcript.earlier(session, sized=False):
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
        yield transcript, session


def _opens_with_checkpoint(session: Session) -> bool:
    """A checkpoint of a range, after a native summary, does not speak for what that summary replaced."""
    return next((item.label for item in session.items if item.kind is Kind.SUMMARY), "") == "checkpoint"
