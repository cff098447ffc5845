"""The interface that every coding agent stands behind."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from ctxvet.ledger.sources import Source
from ctxvet.ledger.thresholds import Thresholds, configured_thresholds
from ctxvet.session.context import Session
from ctxvet.session.reference import SessionRef
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.files import write_whole
from ctxvet.transcripts.transcript import Export, Rewrite, Transcript

if TYPE_CHECKING:
    from .gate import Gate
    from .model_access import ModelAccess


class Discovered(Struct, frozen=True):
    """A session in the agent's own store, as far as is known without reading it."""

    ref: SessionRef
    id: str
    modified: float
    nearby: bool  # it seems to be this project's; another project may map to the same folder name
    subagent: bool = False


class Sample(Struct, frozen=True):
    """The start of a file, by which an agent knows its own."""

    path: Path
    head: bytes
    records: Sequence[Mapping[str, Any]]  # those read so far; none where the file is not JSON Lines
    key: str = ""  # the session that was asked for, where the file holds many


class Destination(Struct, frozen=True):
    """Where an approved session may go."""

    chosen: Path | None  # the folder that the person named
    fallback: Path  # for a session whose source is not in the agent's own store
    beside: SessionRef | None = None  # the session in that store which it continues; the source may be only a copy


class Written(Struct, frozen=True):
    """A new session."""

    ref: SessionRef
    session_id: str  # what the agent's own client resumes
    end: int  # the position just past what ctxvet wrote
    files: tuple[Path, ...] = ()  # all that was made for it, to take back if the approval fails


class Switches(Struct, frozen=True):
    """Settings of a client that leave some sources out of its requests, and the files that take them."""

    sources: list[Source]
    settings: dict[str, object]
    user_file: str
    project_file: str


class Agent(ABC):
    """All that is true of one coding agent: its folders, formats, limits and commands."""

    key: ClassVar[str]
    name: ClassVar[str]

    def __init__(self, root: Path | None = None) -> None:
        """With `root`, the agent's folder is taken to lie there, so that the person's own is left alone."""
        self.folder = root / self.key if root else self.default_folder()

    @property
    def config_folder(self) -> Path:
        return self.folder

    @abstractmethod
    def default_folder(self) -> Path:
        """Returns where the agent keeps its settings and sessions."""

    @abstractmethod
    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        """Returns the transcript, if the file is this agent's. It is asked again after each further record."""

    @abstractmethod
    def open(self, ref: SessionRef, model: str = "") -> Transcript:
        """Opens a session that `discover` found. `model` applies where it names none."""

    def discover(self, project: Path) -> Iterable[Discovered]:
        return ()

    def stamp(self, ref: SessionRef) -> str:
        """Differs after any change to what is read of the session. Every session is asked, so it must be quick."""
        status = ref.location.stat()
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def unreadable(self) -> str:
        """Returns why the agent's own store cannot be read, or nothing where it can."""
        return ""

    def running(self) -> set[str]:
        """The ids of the sessions that a client is known to have open."""
        return set()

    def owns(self, ref: SessionRef) -> bool:
        """Tells whether the session is in the person's own store, as opposed to a file from elsewhere."""
        return False

    def limits(self, session: Session, settings: WindowSettings, project: Path | None) -> Thresholds:
        """Returns the window and where the agent compacts. `project` is the session's folder, if it may be believed."""
        return configured_thresholds(session, settings)

    def native_policy(self, session: Session | None) -> PolicySettings | None:
        """Returns how the client that recorded `session`, or today's, compacts by itself."""
        return None

    def switches_for(self, sources: Sequence[Source]) -> Switches | None:
        """Returns the settings that turn these MCP servers and skills off, where the client has such."""
        return None

    def gate(self, data: Path, config: Path) -> "Gate | None":
        """Returns how its compaction is held for approval, if it can be. `data` and `config` are ctxvet's own."""
        return None

    def model_access(self) -> "ModelAccess | None":
        """Returns where its client sends a session, if that is known and speaks the Anthropic API."""
        return None

    def companions(self, session: SessionRef) -> list[Path]:
        """Returns the files that the client keeps for a session besides its transcript."""
        return []

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:
        """Returns the session that the client copied this one from; it may be gone.

        It need only look `among` these ids.
        """
        return None

    def not_carried(self, source: Transcript, by_checkpoint: bool = False) -> list[str]:
        """Returns what of this session's state `write` cannot carry over, in sentences to show before approval."""
        return []

    def write(self, source: Transcript, rewrite: Rewrite, destination: Destination) -> Written:
        """Writes a new session. The source is never changed."""
        export = self.export(source, rewrite)
        name = f"{rewrite.session_id}{export.suffix}"
        path = (destination.chosen or destination.fallback) / name
        if destination.beside and not destination.chosen and source.writes == "session":
            path = self.path_beside(destination.beside.location.resolve(), rewrite.session_id)
        write_whole(path, map(rewrite.without_withheld, export.chunks))
        return Written(SessionRef(self.key, path), rewrite.session_id, path.stat().st_size, (path,))

    def export(self, source: Transcript, rewrite: Rewrite) -> Export:
        return source.export(rewrite)

    def path_beside(self, original: Path, session_id: str) -> Path:
        """Returns where in the agent's own store a session goes that continues `original`."""
        return original.with_stem(session_id)

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        """Returns what continues from `target`, which is `source` or was made from it.

        Returns nothing where no command does.
        """
        return []


def entries_in(folder: Path) -> list[os.DirEntry[str]]:
    """A folder that is missing counts as empty."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def transcripts_in(folder: Path, suffixes: tuple[str, ...] = (".jsonl",)) -> Iterator[tuple[Path, float]]:
    """Yields each file with the time of its last change."""
    for entry in entries_in(folder):
        with suppress(OSError):  # deleted since it was listed
            if entry.name.endswith(suffixes) and entry.is_file():
                yield Path(entry.path), entry.stat().st_mtime
