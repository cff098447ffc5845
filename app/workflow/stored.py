"""All that the data folder holds for a lineage, and its removal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from ctxvet.compaction.references import lineage_key
from ctxvet.errors import CtxvetError
from ctxvet.store import index
from ctxvet.store.events import Event
from ctxvet.store.files import locked, remove
from ctxvet.store.mailbox import Mailbox
from ctxvet.store.notes import lineage_folder
from ctxvet.workflow.compact.landing import finish_interrupted
from ctxvet.workflow.index.gather import forget_deleted
from ctxvet.workflow.sessions.kept import SessionFinder
from ctxvet.workflow.sessions.lookup import discover, open_session
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace


class Holding(StrEnum):
    """What a stored file is."""

    EVENT = "event"
    ARCHIVE = "archive"
    HISTORY = "history"
    NOTES = "notes"
    DRAFT = "draft"
    SESSION = "session"
    BOOKKEEPING = "bookkeeping"


class Spared(StrEnum):
    """Why removal leaves a file."""

    SHARED = "shared"  # another lineage points at it
    IN_USE = "in_use"  # a session that holds work, or the only one that is left


class StoredFile(Struct, frozen=True):
    """One file in the data folder."""

    kind: Holding
    path: str
    bytes: int
    spared: Spared | None = None


class Stored(Struct, frozen=True):
    """What is stored for one lineage."""

    lineage: str  # "" where only the hash of its id is known
    title: str
    files: list[StoredFile]

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)


class Inventory:
    """The data folder, sorted by lineage."""

    def __init__(self, workspace: Workspace) -> None:
        finish_interrupted(workspace)
        forget_deleted(workspace, discover(workspace))
        self._workspace = workspace
        self._finder = SessionFinder(workspace)
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._users: dict[Path, set[str]] = defaultdict(set)  # the lineages that point at each archived file
        for event in workspace.events.read()[0]:
            self._events[event.lineage].append(event)
            for artifact in event.archived_artifacts:
                self._users[workspace.archive.path_of(artifact)].add(event.lineage)

    def everything(self) -> list[Stored]:
        """The largest first."""
        found = [self._of_lineage(lineage) for lineage in self._events]
        known = {lineage_folder(self._workspace.data, lineage) for lineage in self._events}
        others = sorted(set(self._workspace.data.glob("lineages/*")) - known)
        found += [Stored("", "", files) for folder in others if (files := list(_notes_and_history(folder)))]
        return sorted(found, key=lambda stored: -stored.bytes)

    def of_session(self, name: str) -> Stored:
        """`name` may be a session that its client has deleted."""
        try:
            opened = open_session(self._workspace, name)
        except CtxvetError:
            if lineage := self._lineage_in_events(name):
                return self._of_lineage(lineage)
            raise
        return self._of_lineage(opened.snapshot.session.lineage, opened)

    def remove(self, stored: Stored) -> None:
        """Events go last, so that a removal that was interrupted can be run again."""
        folder = lineage_folder(self._workspace.data, stored.lineage)
        with locked(folder):
            for file in sorted(stored.files, key=lambda file: file.kind is Holding.EVENT):
                if not file.spared:
                    remove(Path(file.path))
        remove(folder)
        index.discard(self._workspace.data)  # whole, since a fork's entries repeat its parent's

    def _lineage_in_events(self, name: str) -> str:
        path = str(Path(name).absolute())
        lineages = {
            event.lineage
            for events in self._events.values()
            for event in events
            if path in (event.source, event.target)
            or any(id.startswith(name) for id in (event.lineage, event.session, event.target_id))
        }
        if name and len(lineages) > 1:
            raise CtxvetError(f"{name}: the start of {len(lineages)} session ids; give more of it")
        return lineages.pop() if name and lineages else ""

    def _of_lineage(self, lineage: str, opened: OpenSession | None = None) -> Stored:
        workspace, events = self._workspace, self._events.get(lineage, [])
        archived = {workspace.archive.path_of(artifact) for event in events for artifact in event.archived_artifacts}
        archived.update(self._drafted_pastes(opened) if opened else ())
        files = [*_files(Holding.EVENT, map(workspace.events.path_of, events))]
        for path in sorted(archived):
            files += _files(Holding.ARCHIVE, [path], Spared.SHARED if self._users[path] - {lineage} else None)
        files += _notes_and_history(lineage_folder(workspace.data, lineage))
        files += _files(Holding.BOOKKEEPING, workspace.data.glob(f"searched/{lineage_key(lineage)}-*.json"))
        if opened:
            files += _files(Holding.BOOKKEEPING, [Mailbox(workspace.data, opened.ref).file("order")])
        for event in events:
            files += self._written_session(event, opened)
        title = opened.snapshot.session.title if opened else next((event.title for event in events), "")
        return Stored(lineage, title, list({file.path: file for file in files}.values()))

    def _drafted_pastes(self, opened: OpenSession) -> Iterator[Path]:
        """The first release archived long prompts for a draft alone, and so without an event."""
        if set(self._workspace.archive.folder.glob("*.txt")) <= self._users.keys():
            return
        for context in opened.contexts(sized=False):
            for item in (item for item in context.items if item.typed):
                yield Path(self._workspace.archive.path_for(opened.body(item).words.encode(errors="replace")))

    def _written_session(self, event: Event, opened: OpenSession | None) -> list[StoredFile]:
        """Only one in the data folder. It goes if it can be made again: its source is there, and nothing was added."""
        path = self._workspace.data / "sessions" / Path(event.target).name
        if event.target in ("", event.source) or not path.is_file():
            return []
        is_named = opened is not None and opened.path.resolve() == path.resolve()
        source = self._finder.find(event.source, event.session)
        is_spare = source is not None and not is_named and path.stat().st_size == event.target_end
        companions = sorted(path.with_suffix("").rglob("*"))
        return list(_files(Holding.SESSION, [path, *companions], None if is_spare else Spared.IN_USE))


def _notes_and_history(folder: Path) -> Iterator[StoredFile]:
    for path in sorted(folder.rglob("*")):
        if path.name != ".lock":
            in_history = path.parent.name == "history"
            kind = Holding.HISTORY if in_history else Holding.DRAFT if path.name.startswith("draft-") else Holding.NOTES
            yield from _files(kind, [path])


def _files(kind: Holding, paths: Iterable[Path], spared: Spared | None = None) -> Iterator[StoredFile]:
    for path in paths:
        with suppress(FileNotFoundError):
            if path.is_file():
                yield StoredFile(kind, str(path), path.stat().st_size, spared)
