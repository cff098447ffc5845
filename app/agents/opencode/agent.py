"""OpenCode behind the `Agent` interface."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ctxvet.agents.agent import Agent, Destination, Discovered, Sample, Written
from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.items import Item, Kind
from ctxvet.session.reference import SessionRef
from ctxvet.session.tools import Outcome
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.files import write_whole
from ctxvet.store.places import folder_in_variable, same_path
from ctxvet.transcripts.transcript import Rewrite, Transcript

from . import limits
from .client import Command
from .config import config_folder, read_config
from .database import VERSION_1, Database
from .fields import directory_of, is_version_1
from .rows import ExportRows, rows_in
from .tools import saved_output
from .transcript import OpenCodeTranscript
from .writer import export_of

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate


_SQLITE = b"SQLite format 3\0"
_EXPORT = re.compile(rb'\s*\{\s*(?:"opencode":1,|"info"\s*:\s*\{.*?"id"\s*:\s*"ses)', re.DOTALL)
# What OpenCode 2 keeps for a session outside its messages, and an import has no place for.
_TIED = (
    ("schedule", "status = 'active'", "Scheduled tasks go on running in the original session."),
    ("session_inbox", "type = 'user'", "Prompts that are queued stay with the original session."),
    ("instruction_entry", "not removed", "Instructions that a plugin or program attached stay with the original."),
)


class OpenCode(Agent):
    """OpenCode 1 and 2, in the terminal or the app."""

    key = "opencode"
    name = "OpenCode"

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root)
        self._is_elsewhere = root is not None
        self.store = self.folder / ("opencode.db" if root else os.environ.get("OPENCODE_DB") or "opencode.db")
        self._configs: dict[Path | None, dict[str, Any]] = {}
        self._stamps: dict[Path, tuple[object, dict[str, str]]] = {}

    def default_folder(self) -> Path:
        return (folder_in_variable("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "opencode"

    @cached_property
    def config_folder(self) -> Path:
        return self.folder / "config" if self._is_elsewhere else config_folder()

    def config(self, project: Path | None) -> dict[str, Any]:
        if project not in self._configs:
            self._configs[project] = read_config(self.config_folder, project)
        return self._configs[project]

    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        """A database without a key stands for its newest session, and a bare id for the copy that is in use."""
        if _EXPORT.match(sample.head):
            return self.open(SessionRef(self.key, sample.path, sample.key), model)
        database = Database(sample.path)
        if not (sample.head.startswith(_SQLITE) and database.tables() & {"session_v2", "part"}):
            return None
        key = sample.key
        if not key:
            newest = sorted(database.live_sessions().values(), key=lambda one: (one.parent is None, one.updated))
            if not newest:
                raise CtxvetError(f"{sample.path}: holds no sessions")
            key = newest[-1].key
        elif "part" in database.tables() and (live := database.live_sessions().get(key)):
            key = live.key
        return self.open(SessionRef(self.key, sample.path, key), model)

    def open(self, ref: SessionRef, model: str = "") -> OpenCodeTranscript:
        with ref.location.open("rb") as file:
            is_database = file.read(len(_SQLITE)) == _SQLITE
        if is_database:
            return OpenCodeTranscript(ref.location, ref.key, rows_in(Database(ref.location), ref.key), model)
        return OpenCodeTranscript(ref.location, ref.key, ExportRows(ref.location), model)

    def discover(self, project: Path) -> Iterator[Discovered]:
        """A store that cannot be read hides no other agent's sessions."""
        with suppress(CtxvetError):
            for id, session in Database(self.store).live_sessions().items():
                ref = SessionRef(self.key, self.store, session.key)
                is_nearby = same_path(session.directory, project)
                yield Discovered(ref, id, session.updated / 1000, is_nearby, session.parent is not None)

    def unreadable(self) -> str:
        if self.store.is_file():
            try:
                Database(self.store).sessions()
            except CtxvetError as error:
                return str(error)
        return ""

    def stamp(self, ref: SessionRef) -> str:
        database = Database(ref.location)
        if not ref.key:
            return str(database.state())
        state = database.state()
        if self._stamps.get(ref.location, [None])[0] != state:
            self._stamps[ref.location] = state, database.stamps()
        if (stamp := self._stamps[ref.location][1].get(ref.key)) is None:
            raise CtxvetError(f"{ref}: no such session")
        return stamp

    def owns(self, ref: SessionRef) -> bool:
        return bool(ref.key) and ref.location.resolve() == self.store.resolve()

    def limits(self, session: Session, settings: WindowSettings, project: Path | None) -> Thresholds:
        listed = limits.listed_limit(self._catalogue, session.requested_model)
        return limits.thresholds(session, settings, self.config(project), listed)

    @cached_property
    def _catalogue(self) -> dict[str, Any]:
        caches = folder_in_variable("XDG_CACHE_HOME") or Path.home() / ".cache"
        return limits.read_catalogue(Database(self.store), self.folder if self._is_elsewhere else caches / "opencode")

    def native_policy(self, session: Session | None) -> PolicySettings:
        return PolicySettings(tail=15_000)

    def gate(self, data: Path, config: Path) -> "Gate":
        from .gate.gate import OpenCodeGate

        return OpenCodeGate(self, data, config)

    def originals(self, source: Transcript) -> dict[str, Path | bytes]:
        return {source.ref.location.name: _session(source).rows.copy()}

    def fingerprint(self, source: Transcript, end: int) -> str:
        ids = (row.id for row in _session(source).rows.index() if row.position < end)
        return hashlib.sha256(" ".join(ids).encode()).hexdigest()

    def whole_output(self, source: Transcript, item: Item) -> str | None:
        return saved_output(source.body(item).text, self.folder) if item.kind is Kind.TOOL_RESULT else None

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:
        with suppress(CtxvetError, OSError):
            if session.key and (fork := self.open(session).rows.info().get("fork")):
                return SessionRef(self.key, session.location, fork["sessionID"])
        return None

    def not_carried(self, source: Transcript) -> list[str]:
        sentences = []
        items = source.until(source.end).read().items
        outcomes = {item.tool.handle: item.tool.outcome for item in items if item.tool.handle}
        if Outcome.RUNNING in outcomes.values():
            sentences.append("Commands and subagents that are still running report to the original session.")
        if self.owns(source.ref):
            database = Database(self.store)
            tables = database.tables()
            for name, condition, sentence in _TIED:
                query = f"select 1 from {name} where session_id = ? and {condition}"
                if name in tables and database.rows(query, source.ref.key):
                    sentences.append(sentence)
        return sentences

    def write(self, source: Transcript, rewrite: Rewrite, destination: Destination) -> Written:
        session_id, content = export_of(rewrite, [(_session(each), parts) for each, parts in rewrite.runs])
        if destination.beside and not destination.chosen:
            return self._import(session_id, content)
        path = (destination.chosen or destination.fallback) / f"{session_id}.json"
        write_whole(path, [content])
        return Written(SessionRef(self.key, path), session_id, len(ExportRows(path).index()) + 1, (path,))

    def _import(self, session_id: str, content: bytes) -> Written:
        with TemporaryDirectory(prefix="ctxvet-") as folder:
            file = Path(folder) / "session.json"
            file.write_bytes(content)
            rows = ExportRows(file)
            info = rows.info()
            directory = Path(directory_of(info))
            if not directory.is_dir():  # A project that has moved is taken to be here.
                directory = Path.cwd()
            Command(is_version_1(info)).import_session(file, self.store, directory)
            key = session_id + VERSION_1 if is_version_1(info) else session_id
            # An import numbers its messages as the file's reader does.
            return Written(SessionRef(self.key, self.store, key), session_id, len(rows.index()) + 1)

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        """OpenCode resumes only what is in its database, so a file is imported first.

        One that ctxvet wrote is then removed: an undo would look at it, and miss the work done since.
        """
        if target.key:
            command = Command(target.key.endswith(VERSION_1))
            return command.resuming(target.key.removesuffix(VERSION_1)) if self.owns(target) else []
        info = ExportRows(target.location).info()
        command, session_id = Command(is_version_1(info)), str(info.get("id"))
        if os.name == "nt":
            return command.importing(target.location)
        moving = shlex.join(command.importing(target.location))
        if target.location.stem == session_id and target != source.ref:
            moving += f" && {shlex.join(['rm', str(target.location)])}"
        return ["sh", "-c", f"{moving}; {shlex.join(command.resuming(session_id))}"]


def _session(source: Transcript) -> OpenCodeTranscript:
    assert isinstance(source, OpenCodeTranscript)
    return source
