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
        for transcript, earlier in self._earlier(opened.transcript, session) if only is None else ():
            runs.append([item for item in earlier.items if item.id not in known])
            known.update(item.id for item in runs[-1])
            self._sources.update((item.id, transcript) for item in runs[-1])
        self.items = [item for run in reversed(runs) for item in run]

    def read(self, item: Item) -> Body:
        return self._sources.get(item.id, self._opened.transcript).body(item)

    def _earlier(self, transcript: Transcript, session: Session) -> Iterator[tuple[Transcript, Session]]:
        visited: set[str] = set()
        while not any(item.kind is Kind.SUMMARY and item.label == "checkpoint" for item in session.items):
            if earlier := transcript.earlier(session, sized=False):
                session = earlier
                yield transcript, session
            elif session.origin and session.origin.event not in visited and (source := self._source(session)):
                visited.add(session.origin.event)
                transcript, session = source, source.read()
            else:
                return

    def _source(self, session: Session) -> Transcript | None:
        """The session that this one was made from. Its path comes from our own log, never from the file."""
        event = self._opened.workspace.events.get(session.origin.event) if session.origin else None
        try:
            source = open_transcript(Path(event.source)).until(event.source_end) if event else None
        except (CtxvetError, OSError):
            return None
        return source
