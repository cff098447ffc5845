"""OpenCode behind the `Agent` interface."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxvet.agents.agent import Agent, Destination, Discovered, Sample, Written
from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.reference import SessionRef
from ctxvet.session.tools import CallOutcome
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.places import folder_in_variable, same_path
from ctxvet.transcripts.transcript import Rewrite, Transcript

from . import limits
from .config import config_folder, read_config
from .database import VERSION_1, Database

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate

    from .transcript import OpenCodeTranscript


_SQLITE = b"SQLite format 3\0"
_EXPORT = re.compile(
    rb'\s*\{\s*(?:"opencode":1,|"info"\s*:\s*\{.*?"id"\s*:\s*"ses|"messages".*?"time"\s*:\s*\{\s*"c[ro])', re.DOTALL
)
# What OpenCode 2 keeps for a session outside its messages, and an import has no place for.
_TIED = (
    ("schedule", "status = 'active'", "Scheduled tasks go on running in the original session."),
    ("session_inbox", "type = 'user'", "Prompts that are queued stay with the original session."),
    ("instruction_entry", "not removed", "Instructions that a plugin or program attached stay with the original."),
)


class OpenCode(Agent):
    """OpenCode 1 and 2. The reader and the writer are imported on use, since a listing needs neither."""

    key = "opencode"
    name = "OpenCode"

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root)
        self._is_elsewhere = root is not None
        self.store = self.folder / ("opencode.db" if root else os.environ.get("OPENCODE_DB") or "opencode.db")
        self.config = cache(lambda project: read_config(self.config_folder, project))
        self._stamps: dict[Path, tuple[object, dict[str, str]]] = {}

    def default_folder(self) -> Path:
        return (folder_in_variable("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "opencode"

    @cached_property
    def config_folder(self) -> Path:
        return self.folder / "config" if self._is_elsewhere else config_folder()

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

    def open(self, ref: SessionRef, model: str = "") -> "OpenCodeTranscript":
        from .rows import ExportRows, rows_in
        from .transcript import OpenCodeTranscript

        with ref.location.open("rb") as file:
            is_database = file.read(len(_SQLITE)) == _SQLITE
        rows = rows_in(Database(ref.location), ref.key) if is_database else ExportRows(ref.location)
        return OpenCodeTranscript(ref.location, ref.key, rows, model, self.folder)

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

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:
        with suppress(CtxvetError, OSError):
            if session.key and (fork := self.open(session).rows.info().get("fork")):
                return SessionRef(self.key, session.location, fork["sessionID"])
        return None

    def not_carried(self, source: Transcript, by_checkpoint: bool = False) -> list[str]:
        sentences = []
        items = source.until(source.end).read().items
        outcomes = {item.tool.handle: item.tool.outcome for item in items if item.tool.handle}
        if CallOutcome.RUNNING in outcomes.values():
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
        from .writer import write_file, write_into

        if destination.beside and not destination.chosen:
            return write_into(self.store, rewrite)
        return write_file(destination.chosen or destination.fallback, rewrite)

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        from .client import Command, resuming_file

        if not target.key:
            return resuming_file(target.location, self.open(target).rows.info(), is_source=target == source.ref)
        command = Command(target.key.endswith(VERSION_1))
        return command.resuming(target.key.removesuffix(VERSION_1)) if self.owns(target) else []
