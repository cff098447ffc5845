"""A file that holds no whole record yet, and so may turn out to be of any format."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ctxvet.session.context import History, Session
from ctxvet.session.items import Body, Item
from ctxvet.session.reference import SessionRef
from ctxvet.transcripts.transcript import Export, Progress, Rewrite, Transcript

from .agent import Agent


class UndecidedTranscript(Transcript):
    """Reads as an empty session until `recognise` knows better, and from then on stands for its answer."""

    def __init__(
        self, default: Agent, path: Path, model: str, recognise: Callable[[Path, str], Transcript | None]
    ) -> None:
        super().__init__(path, model)
        self._recognise, self._decided = recognise, False
        self._stand_for(default.open(SessionRef(default.key, path), model))

    def _stand_for(self, actual: Transcript) -> None:
        self._actual, self.agent, self.writes = actual, actual.agent, actual.writes

    @property
    def end(self) -> int:
        return self._actual.end

    def read(self, budget: int | None = None) -> Session:
        if not self._decided and (found := self._recognise(self.path, self.model)):
            self._stand_for(found)
            self._decided = True
        return self._actual.read(budget)

    def body(self, item: Item) -> Body:
        return self._actual.body(item)

    def history(self, progress: Progress | None = None) -> History:
        return self._actual.history(progress)

    def earlier(self, session: Session, *, sized: bool = True) -> Session | None:
        return self._actual.earlier(session, sized=sized)

    def export(self, rewrite: Rewrite) -> Export:
        runs = [(self._actual if source is self else source, parts) for source, parts in rewrite.runs]
        return self._actual.export(replace(rewrite, runs=runs))

    def resume_command(self, target: str) -> list[str]:
        return self._actual.resume_command(target)

    def until(self, end: int) -> Transcript:
        return self._actual.until(end)

    def subagent(self, item: Item) -> Transcript | None:
        return self._actual.subagent(item)
