"""The interface behind which every format stands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Literal, Self, TypeVar, cast

from msgspec import Struct

from ctxvet.session.context import Compaction, History, Origin, Session
from ctxvet.session.items import Body, Item
from ctxvet.session.reference import SessionRef

Progress = Callable[[float], None]
Format = TypeVar("Format", bound="Transcript")


class Part(Struct, frozen=True):
    """One item of a context to be written."""

    item: Item
    tokens: int
    text: str | None = None  # replaces a recorded item's content, or is an inserted item's


class Rewrite(Struct, frozen=True):
    """An approved context, ready to be written as a new session."""

    session_id: str
    title: str
    origin: Origin
    before_tokens: int
    # Mostly one run. An undo joins the original context to the work done since.
    runs: Sequence[tuple["Transcript", Sequence[Part]]]
    withheld: tuple[str, ...] = ()  # secrets that the person removed from the draft

    def runs_of(self, kind: type[Format]) -> Sequence[tuple[Format, Sequence[Part]]]:
        """Returns the runs, which are all of this format, with their sessions read."""
        for source, _ in self.runs:
            assert isinstance(source, kind)
            if not source.end:
                source.read()
        return cast(Sequence[tuple[Format, Sequence[Part]]], self.runs)

    def without_withheld(self, content: bytes) -> bytes:
        for secret in self.withheld:
            content = content.replace(secret.encode(), b"*" * len(secret.encode()))
        return content


class Export(Struct, frozen=True):
    """The bytes of a new file, and how its name ends."""

    suffix: str
    chunks: Iterable[bytes]


class Transcript(ABC):
    """One open file. It is only ever read. `read` and `history` may each run in a thread of their own."""

    agent: str  # its key in the registry
    # What approval yields: a session that the agent resumes, a message list, or a hand-off note.
    writes: Literal["session", "messages", "handoff"]

    end: int  # the position up to which `read` has read
    is_undecided = False  # the file held no whole record when it was opened, so its format is only assumed

    def __init__(self, path: Path, model: str = "") -> None:
        """`model` applies where the file names none."""
        self.path, self.model = path, model
        self.fixed_end: int | None = None  # where a session of the past is taken to stop
        self.sized = True  # False where rough estimates will do
        self._forget()

    @abstractmethod
    def _forget(self) -> None:
        """Sets the state of a transcript of which nothing has been read."""

    @property
    def ref(self) -> SessionRef:
        return SessionRef(self.agent, self.path)

    @property
    def size(self) -> int:
        """Returns the rough size in bytes, or 0 once the session is gone."""
        try:
            return self.path.stat().st_size
        except OSError:
            return 0

    @abstractmethod
    def read(self, budget: int | None = None) -> Session:
        """Returns the live context, reading only what is new. Past `budget` bytes it returns a partial one."""

    @abstractmethod
    def body(self, item: Item) -> Body: ...

    @abstractmethod
    def history(self, progress: Progress | None = None) -> History:
        """Indexes every call. Asked again, it reads only what was appended."""

    @abstractmethod
    def fingerprint(self, end: int) -> str:
        """Stays the same for as long as `end` names the same place in the same content, whatever is appended."""

    def originals(self) -> dict[str, Path | bytes]:
        """Returns what to keep, by relative name, so that the session can be read after its client has deleted it.

        A copy is opened at `ref.location.name` with the same key, and must give the same positions.
        """
        return {self.path.name: self.path}

    def whole_output(self, item: Item) -> str | None:
        """Returns all that a tool returned, where the client kept that apart and sent only a preview."""
        return None

    def history_bookmark(self) -> bytes:
        """Returns what `history` has learnt so far, for `resume_history` in a later run.

        Returns nothing where that cannot be kept.
        """
        return b""

    def resume_history(self, bookmark: bytes) -> None:
        """Has `history` go on from a bookmark, unless it has begun. The caller knows that the file has only grown."""
        return

    def export(self, rewrite: Rewrite) -> Export:
        """Returns the file for `Agent.write`, unless the agent writes its sessions itself."""
        raise NotImplementedError

    def locate(self, words: Sequence[str], start: int = 0, end: int | None = None) -> list[range] | None:
        """Returns the records between two positions that may hold all these lower-case words.

        Returns None where any may.
        """
        return None

    def until(self, end: int, sized: bool = True) -> Self:
        """Returns the same session as it was when it stopped at `end`."""
        past = copy(self)
        past.fixed_end, past.sized = end, sized
        past._forget()
        return past

    def earlier(self, session: Session, *, sized: bool = True) -> Session | None:
        """Returns the context just before `session`'s compaction. Unless `sized`, its estimates are only rough."""
        if not session.compaction:
            return None
        before = self._before(session.compaction, sized).read()
        return before if before.items or before.compaction else None

    def _before(self, compaction: Compaction, sized: bool) -> Self:
        return self.until(compaction.position, sized)

    def subagent(self, item: Item) -> "Transcript | None":
        """Returns the context of the subagent that this call or result belongs to."""
        return None
