"""Every file that ctxvet has put anywhere, sorted by lineage, and its removal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.references import lineage_key
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import UUID_SHAPE
from ctxvet.store import index, mailbox
from ctxvet.store.events import Event
from ctxvet.store.files import locked, remove
from ctxvet.store.history import KeptHistory
from ctxvet.store.notes import lineage_folder
from ctxvet.store.scratch import remove_abandoned
from ctxvet.workflow.compact.landing import finish_interrupted
from ctxvet.workflow.index.gather import forget_deleted
from ctxvet.workflow.sessions.kept import SessionFinder
from ctxvet.workflow.sessions.lookup import discover, open_session
from ctxvet.workflow.workspace import Workspace

SHARED = "shared"  # the name of what belongs to no lineage
_NEEDED = ("key", "removed.json", "installs/*", "plugin/**/*")
# The data folder may be one that holds other things too, so only these are taken for ctxvet's.
_OTHER_FILES = ("index/*", "searched/*", "pending/*", "events/*", "debug.log*", "prices.json", ".*.ctxvet-*.tmp")


class Holding(StrEnum):
    """What a stored file is."""

    EVENT = "event"
    ARCHIVE = "archive"
    HISTORY = "history"
    NOTES = "notes"
    DRAFT = "draft"
    SESSION = "session"
    GATE = "gate"
    BOOKKEEPING = "bookkeeping"


class Spared(StrEnum):
    """Why removal leaves a file."""

    SHARED = "shared"  # another lineage points at it
    IN_USE = "in_use"  # a session that holds work, or the only one that is left
    IN_DATABASE = "in_database"  # only its client changes that
    NEEDED = "needed"  # by the gate, or to check events and keep removed secrets out


class StoredFile(Struct, frozen=True):
    """One file. Of several names for the same file, only the first has any bytes."""

    kind: Holding
    path: str
    bytes: int
    spared: Spared | None = None


class Stored(Struct, frozen=True):
    """What is stored for one lineage."""

    lineage: str  # its id; where nothing says that, the name of its folder
    title: str
    files: list[StoredFile]
    last_used: float = 0

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)


class Inventory:
    """The data folder, and what was written into the agents' folders."""

    def __init__(self, workspace: Workspace) -> None:
        finish_interrupted(workspace)
        remove_abandoned()
        found = discover(workspace)
        forget_deleted(workspace, found)
        self._workspace, self._finder = workspace, SessionFinder(workspace)
        self._running = {running.name for running in mailbox.running_sessions(workspace.data)}
        self._running.update(id for agent in workspace.agents() for id in agent.running())
        self._counted: set[tuple[int, int]] = set()
        self._sessions = {lineage_folder(workspace.data, session.id): session for session in found}
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._users: dict[Path, set[str]] = defaultdict(set)  # the lineages that point at each archived file
        for event in workspace.events.read()[0]:
            self._events[event.lineage].append(event)
            for artifact in event.archived_artifacts:
                self._users[workspace.archive.path_of(artifact)].add(event.lineage)
        self._folders = {lineage_folder(workspace.data, lineage): lineage for lineage in self._events}
        for folder in sorted(workspace.data.glob("lineages/*")):
            ids = [copy.lineage or copy.session_id for copy in KeptHistory(folder).copies()]
            if folder in self._sessions:
                ids.append(self._sessions[folder].id)
            named = (id for id in ids if lineage_folder(workspace.data, id) == folder)
            self._folders.setdefault(folder, next(named, folder.name))

    def everything(self) -> list[Stored]:
        """Returns the lineages, the largest first, and then what they share."""
        found = [self._of_lineage(lineage, folder) for folder, lineage in self._folders.items()]
        found.sort(key=lambda stored: -stored.bytes)
        shared = self._shared({file.path for stored in found for file in stored.files})
        return [stored for stored in (*found, shared) if stored.files]

    def named(self, name: str) -> Stored:
        """Finds a lineage by a name from the list, or by one of its sessions, which the client may have deleted."""
        if name == SHARED:
            return next((one for one in self.everything() if one.lineage == SHARED), Stored(SHARED, "", []))
        matches = {folder: id for folder, id in self._folders.items() if name and self._answers_to(name, folder)}
        path, mailbox_name = None, ""
        try:
            opened = open_session(self._workspace, name, to_change=True)
            path, mailbox_name, lineage = opened.path, mailbox.name_of(opened.ref), opened.snapshot.session.lineage
            matches[lineage_folder(self._workspace.data, lineage)] = lineage
        except CtxvetError:
            if not matches:
                raise
        if len(matches) > 1:
            raise CtxvetError(f"{name}: the start of {len(matches)} session ids; give more of it")
        folder, lineage = matches.popitem()
        return self._of_lineage(lineage, folder, path, mailbox_name)

    def remove(self, chosen: list[Stored]) -> list[Stored]:
        """Returns them as removed. Events go last, so that a removal that was interrupted can be run again."""
        going = {stored.lineage for stored in chosen}
        folders = {lineage: folder for folder, lineage in self._folders.items()}
        removed = [replace(stored, files=[self._freed(file, going) for file in stored.files]) for stored in chosen]
        for stored in removed:
            with locked(folders.get(stored.lineage, self._workspace.data)):
                for file in sorted(stored.files, key=lambda file: file.kind is Holding.EVENT):
                    if not file.spared:
                        _remove_file(file)
            if stored.lineage in folders:
                remove(folders[stored.lineage])
        if removed:
            index.discard(self._workspace.data)  # whole, since a fork's entries repeat its parent's
        return removed

    def _freed(self, file: StoredFile, going: set[str]) -> StoredFile:
        users = self._users[self._workspace.archive.folder / Path(file.path).name]
        return replace(file, spared=None) if file.spared is Spared.SHARED and users <= going else file

    def _answers_to(self, name: str, folder: Path) -> bool:
        lineage = self._folders[folder]
        events = self._events.get(lineage, [])
        ids = [lineage, *(id for event in events for id in (event.session, event.target_id))]
        paths = {path for event in events for path in (event.source, event.target)}
        is_copied = any(copy.is_named(name) for copy in KeptHistory(folder).copies())
        return is_copied or str(Path(name).absolute()) in paths or any(id.startswith(name) for id in ids)

    def _of_lineage(self, lineage: str, folder: Path, named: Path | None = None, mailbox_name: str = "") -> Stored:
        workspace, events = self._workspace, self._events.get(lineage, [])
        copies = list(KeptHistory(folder).copies())
        files = self._files(Holding.EVENT, map(workspace.events.path_of, events))
        archived = {workspace.archive.path_of(artifact) for event in events for artifact in event.archived_artifacts}
        for path in sorted(archived):
            spared = Spared.SHARED if self._users[path] - {lineage} else None
            files += self._files(Holding.ARCHIVE, [path, workspace.archive.blanked_hash_file(path)], spared)
        files += self._files(Holding.HISTORY, folder.glob("history/*"))
        files += self._files(Holding.DRAFT, folder.glob("draft-*"))
        files += self._files(Holding.NOTES, folder.rglob("*"))
        files += self._files(Holding.BOOKKEEPING, workspace.data.glob(f"searched/{lineage_key(lineage)}-*.json"))
        for event in events:
            files += self._written_session(event, named)
        places = {*(copy.source for copy in copies), *(event.target for event in events if event.target)}
        if folder in self._sessions:
            places.add(str(self._sessions[folder].ref))
        names = {mailbox_name, *(Path(place.rpartition("#")[2]).stem for place in places)}
        files += self._mailbox_files(path for path in workspace.data.glob("gate/*") if path.stem in names)
        distinct = {file.path: file for file in reversed(files)}
        last_used = max(map(_modified, (*distinct, *places)), default=0)
        title = next((event.title for event in events), "")
        return Stored(lineage, title, list(reversed(distinct.values())), last_used)

    def _written_session(self, event: Event, named: Path | None) -> list[StoredFile]:
        """It may go if it can be made again: its source is there, and nothing was added to it."""
        if event.target in ("", event.source):
            return []
        target = self._finder.find(event.target, event.target_id)
        if target and target.ref.key:
            return [StoredFile(Holding.SESSION, str(target.ref), target.size, Spared.IN_DATABASE)]
        path = target.path if target else Path(event.target)  # a hand-off note is no transcript
        is_wanted = event.target_id in self._running or (named is not None and named.resolve() == path.resolve())
        is_untouched = path.is_file() and path.stat().st_size == event.target_end and event.event_type != "undo"
        is_spare = is_untouched and not is_wanted and self._finder.find(event.source, event.session)
        companions = self._workspace.agent(target.agent).companions(target.ref) if target else []
        return self._files(Holding.SESSION, [path, *companions], None if is_spare else Spared.IN_USE)

    def _shared(self, listed: set[str]) -> Stored:
        data = self._workspace.data

        def unlisted(*patterns: str) -> Iterator[Path]:
            return (path for pattern in patterns for path in data.glob(pattern) if str(path) not in listed)

        shims = (path for agent in self._workspace.agents() for path in agent.config_folder.glob("*/ctxvet/**/*"))
        files = self._files(Holding.GATE, shims, Spared.NEEDED)
        files += self._files(Holding.BOOKKEEPING, unlisted(*_NEEDED), Spared.NEEDED)
        files += self._files(Holding.SESSION, unlisted("sessions/**/*"), Spared.IN_USE)
        files += self._files(Holding.ARCHIVE, unlisted("archive/**/*"))
        files += self._mailbox_files(unlisted("gate/*"))
        files += self._files(Holding.BOOKKEEPING, unlisted(*_OTHER_FILES))
        return Stored(SHARED, "", files, max(map(_modified, (file.path for file in files)), default=0))

    def _mailbox_files(self, paths: Iterable[Path]) -> list[StoredFile]:
        files = self._files(Holding.BOOKKEEPING, paths)
        return [replace(one, spared=Spared.NEEDED) if Path(one.path).stem in self._running else one for one in files]

    def _files(self, kind: Holding, paths: Iterable[Path], spared: Spared | None = None) -> list[StoredFile]:
        files = []
        for path in sorted(paths):
            with suppress(FileNotFoundError):
                if path.is_file() and path.name != ".lock":
                    status = path.stat()
                    is_counted = (status.st_dev, status.st_ino) in self._counted
                    self._counted.add((status.st_dev, status.st_ino))
                    files.append(StoredFile(kind, str(path), 0 if is_counted else status.st_size, spared))
        return files


def _modified(path: str) -> float:
    with suppress(OSError):
        return Path(path).stat().st_mtime
    return 0


def _remove_file(file: StoredFile) -> None:
    """A session's own folders, which are named after it, go with their last file."""
    path = Path(file.path)
    remove(path)
    own = [number for number, folder in enumerate(path.parents) if re.fullmatch(UUID_SHAPE, folder.name)]
    if file.kind is Holding.SESSION and own:
        with suppress(OSError):
            for folder in path.parents[: own[0] + 1]:
                folder.rmdir()
