"""OpenCode 2 behind the `Agent` interface."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ctxvet.agents.agent import Agent, Destination, Discovered, Sample, Written
from ctxvet.errors import CtxvetError
from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.session.reference import SessionRef
from ctxvet.session.tools import Outcome
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.files import write_whole
from ctxvet.store.places import folder_in_variable
from ctxvet.transcripts.fields import string
from ctxvet.transcripts.transcript import Rewrite, Transcript

from . import limits
from .client import import_command, import_session, resume_command
from .config import config_folder, read_config
from .database import Database
from .limits import read_catalogue
from .rows import ExportRows
from .store import is_store, newest_session, sessions, stamps, tied_to
from .tools import saved_output
from .transcript import OpenCodeTranscript
from .writer import export_of

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate

    from .database import Database
    from .transcript import OpenCodeTranscript

_SQLITE = b"SQLite format 3\0"
_EXPORT = re.compile(rb'\s*\{\s*(?:"opencode":1,|"info"\s*:\s*\{.*?"id"\s*:\s*"ses)', re.DOTALL)


class OpenCode(Agent):
    """OpenCode 2, in the terminal or its app."""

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
        """A database without a key stands for its newest session."""
        if _EXPORT.match(sample.head):
            return self.open(SessionRef(self.key, sample.path, sample.key), model)
        if not sample.head.startswith(_SQLITE):
            return None
        if not is_store(database := Database(sample.path)):
            return None
        return self.open(SessionRef(self.key, sample.path, sample.key or newest_session(database)), model)

    def open(self, ref: SessionRef, model: str = "") -> OpenCodeTranscript:
        with ref.location.open("rb") as file:
            is_database = file.read(len(_SQLITE)) == _SQLITE
        if is_database:
            return OpenCodeTranscript.in_database(ref.location, ref.key, model)
        return OpenCodeTranscript(ref.location, ref.key, ExportRows(ref.location), model)

    def discover(self, project: Path) -> Iterable[Discovered]:
        """A store that cannot be read hides no other agent's sessions. Opening it names the cause."""
        if self.store.is_file():
            with suppress(CtxvetError):
                return list(sessions(self.key, Database(self.store), project))
        return ()

    def unreadable(self) -> str:
        if self.store.is_file():
            try:
                is_store(Database(self.store))
            except CtxvetError as error:
                return str(error)
        return ""

    def stamp(self, ref: SessionRef) -> str:
        database = Database(ref.location)
        if not ref.key:
            return str(database.state())
        state = database.state()
        if self._stamps.get(ref.location, [None])[0] != state:
            self._stamps[ref.location] = state, stamps(database)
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
        return read_catalogue(Database(self.store))

    def native_policy(self, session: Session | None) -> PolicySettings:
        return PolicySettings(tail=15_000)

    def remedy(self, source: Source) -> str:
        if source.kind is SourceKind.MCP_SERVER:
            return "Disable that server under `mcp` in opencode.json."
        if source.layer is Layer.TOOL_RESULTS:
            return "`tool_output` in opencode.json caps each output."
        return ""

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
            sentences += tied_to(Database(self.store), source.ref.key)
        return sentences

    def write(self, source: Transcript, rewrite: Rewrite, destination: Destination) -> Written:
        session_id, content = export_of(rewrite, [(_session(each), parts) for each, parts in rewrite.runs])
        if destination.beside and not destination.chosen:
            directory = string(_session(source).rows.info(), "location", "directory")
            return self._import(SessionRef(self.key, self.store, session_id), content, directory)
        path = (destination.chosen or destination.fallback) / f"{session_id}.json"
        write_whole(path, [content])
        return Written(SessionRef(self.key, path), session_id, _end_of(path), (path,))

    def _import(self, ref: SessionRef, content: bytes, directory: str) -> Written:
        with TemporaryDirectory(prefix="ctxvet-") as folder:
            file = Path(folder) / "session.json"
            file.write_bytes(content)
            # A project that has moved is taken to be here.
            import_session(file, self.store, Path(directory) if Path(directory).is_dir() else Path.cwd())
            return Written(ref, ref.key, _end_of(file))

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        """OpenCode resumes only what is in its database, so a file is imported first.

        One that ctxvet wrote is then removed: an undo would look at it, and miss the work done since.
        """
        if target.key:
            return resume_command(target.key) if self.owns(target) else []
        session_id = str(ExportRows(target.location).info().get("id"))
        if os.name == "nt":
            return import_command(target.location)
        moving = shlex.join(import_command(target.location))
        if target.location.stem == session_id and target != source.ref:
            moving += f" && {shlex.join(['rm', str(target.location)])}"
        return ["sh", "-c", f"{moving}; {shlex.join(resume_command(session_id))}"]


def _end_of(export: Path) -> int:
    """An import numbers its messages as the file's reader does."""
    return len(ExportRows(export).index()) + 1


def _session(source: Transcript) -> OpenCodeTranscript:
    assert isinstance(source, OpenCodeTranscript)
    return source
