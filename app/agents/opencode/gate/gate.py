"""Installs the plugin, and translates for it."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Attendance, Change, Gate, Installation, Landing, Question, decode
from ctxvet.agents.gate_files import MOVED
from ctxvet.agents.registry import split_name
from ctxvet.agents.shim.folder import ShimFolder
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Author, Item
from ctxvet.session.reference import SessionRef
from ctxvet.transcripts.fields import Fields, at, string, table

from ..client import OFFLINE, Command
from ..config import asks_before_acting
from ..content import RECENT
from ..database import VERSION_1, Database
from ..editing import as_sendable, messages_for
from ..fields import NOTE, directory_of
from ..tail import flattened
from ..tools import TOOL_PREFIX
from ..transcript import OpenCodeTranscript

if TYPE_CHECKING:
    from ..agent import OpenCode

_SHIM = Path(__file__).with_name("shim")
_FETCHING = "ctxvet"  # ends the id of a compaction that the plugin started
_BACKGROUND = "`experimental.background_compaction` is on in opencode.json, so OpenCode may compact without asking"
_OLDEST = (2, 2, 5)
_ROUTE = "asks in the client, and folds in place"
_NO_ROUTE = "no gate; an approval writes a new session"
_TOO_OLD = "the gate needs OpenCode 2.2.5 or later"
_NO_GATE = (
    "OpenCode 1 has no gate, so it compacts without asking. ctxvet reads its sessions, and an approval writes a new "
    "one. The gate needs OpenCode 2 (`npm install -g @opencode/cli`)"
)
_COMPACTION_HOOK = re.compile(rb"""hook\(\s*["']compaction["']""")


class _Viewer(Struct):
    """A terminal that has the session open."""

    auto: bool = False


class _Client(Struct):
    """What the plugin says besides a `Question`."""

    viewer: _Viewer | None = None


class OpenCodeGate(Gate):
    """The plugin is a folder of its own, so no file of the person's is edited."""

    agent: "OpenCode"
    probe = ("models", "--standalone")
    probe_env = OFFLINE

    def __init__(self, agent: "OpenCode", data: Path, config: Path) -> None:
        super().__init__(agent, data, config)
        self.client = Command(is_version_1=False).name  # type: ignore[misc]

    @property
    def _shim(self) -> ShimFolder:
        return ShimFolder(self, self.agent.config_folder / "plugins" / "ctxvet", _SHIM, ["server.js", "tui.js"])

    @cached_property
    def _last_ran_version_1(self) -> bool:
        with suppress(CtxvetError):
            sessions = Database(self.agent.store).live_sessions().values()
            last = max(sessions, key=lambda session: session.updated, default=None)
            return last is not None and last.key.endswith(VERSION_1)
        return False

    @property
    def _is_version_1(self) -> bool:
        """The app puts no command on the PATH, so then the sessions say which version is in use."""
        return self.version < (2,) if self.version else self._last_ran_version_1

    @property
    def _is_too_old(self) -> bool:
        return (2,) <= self.version < _OLDEST

    def is_present(self) -> bool:
        """The plugin is not in the folder of the sessions, which OpenCode makes only when it first runs."""
        return super().is_present() or self._shim.exists()

    def install(self, hook_only: bool = False) -> list[str]:
        if self._is_version_1:
            raise CtxvetError(_NO_GATE)
        if self._is_too_old:
            raise CtxvetError(_TOO_OLD)
        return [f"a plugin in {self._shim.folder}"] if self._shim.install() else []

    def uninstall(self) -> bool:
        return self._shim.uninstall()

    def upgrade(self) -> None:
        self._shim.renew()

    def installation(self, project: Path) -> Installation:
        folder = self._shim.folder
        route = _NO_ROUTE if self._is_version_1 or self._is_too_old else _ROUTE
        if not self._shim.exists():
            return Installation(str(folder), route=route)
        config = self.agent.config(project)
        problems = {
            _NO_GATE: self._is_version_1 or self._last_ran_version_1,
            _TOO_OLD: self._is_too_old,
            MOVED: self._shim.is_outdated(),
            _BACKGROUND: at(config, "experimental", "background_compaction"),
        }
        notes = [f"the plugin {path} also acts on compactions" for path in _competitors(folder, project)]
        if at(config, "compaction", "auto") is False:
            notes.append("auto-compact is off, so the gate acts only on /compact and on folds that pay")
        found = tuple(problem for problem, is_there in problems.items() if is_there)
        return Installation(str(folder), plugin=True, problems=found, notes=tuple(notes), route=route)

    def parse(self, verb: str, sent: bytes) -> Question:
        question, viewer = decode(sent, Question), decode(sent, _Client).viewer
        ref = SessionRef(self.agent.key, self.agent.store, question.session)
        attendance = self._attendance(ref, viewer) if viewer else Attendance.HEADLESS
        question = replace(question, session=str(ref), can_defer=False, can_ask=bool(viewer), attendance=attendance)
        if question.event not in ("compact", "choice", "summary") or question.trigger == "early":
            return question
        running = _running_compaction(self.agent.open(ref))
        if running is None:  # It is a summary that the client prepares ahead of time.
            return Question(event="ignored")
        return replace(
            question,
            trigger="auto" if running.get("reason") == "auto" else "manual",
            conversation=table(question.conversation) | {"created": at(running, "time", "created")},
            fetched=string(running, "id").endswith(_FETCHING),
        )

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        tools = tuple(replace(tool, name=TOOL_PREFIX + tool.name) for tool in answer.tools)
        fields = msgspec.structs.asdict(replace(answer, tools=tools))
        if question.event == "choice":  # The person may have typed words, which the plugin has to place.
            fields["alternates"] = self._open(question).read().provider.alternates
        created = at(question.conversation, "created")
        return fields | {"store": str(self.agent.store), "trigger": question.trigger, "created": created}

    def translate(self, question: Question, change: Change) -> Any:
        """The plugin sends the note's messages. Without it, the client sends `recent`, which says the same as text."""
        source = self._open(question)
        messages = list(map(as_sendable, messages_for(source, change.after, time.time_ns() // 10**6)))
        note = {"version": 2, "messages": messages}
        note |= {key: at(question.conversation, key) for key in ("model", "provider")}
        note["prefix"] = sum(part.tokens for part in change.after if not part.item.recorded and part.text is None)
        # An empty `keepID` keeps the client from adding a tail of its own.
        return {"metadata": {NOTE: note, "keepID": "", RECENT: flattened(messages, is_whole=True)}}

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        transcript = self.agent.open(session)
        for row, facts in transcript.facts([row for row in transcript.rows.index() if row.position >= position]):
            if facts.starts_context and facts.handed_over != native:
                return Landing(row.position, row.position + 1)
            if facts.starts_context or row.type == "assistant" or (row.type == "compaction" and facts.finished):
                return Landing(row.position, row.position)
        return None

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        compactions = {row.position for row in self.agent.open(session).rows.index() if row.type == "compaction"}
        return lambda item: item.position in compactions or item.author is Author.CTXVET

    def _open(self, question: Question) -> OpenCodeTranscript:
        return self.agent.open(SessionRef(self.agent.key, *split_name(Path(question.session))))

    def _attendance(self, session: SessionRef, viewer: _Viewer) -> Attendance:
        info = self.agent.open(session).rows.info()
        asks = asks_before_acting(self.agent.config(Path(directory_of(info)))) or asks_before_acting(info)
        return Attendance.ASKS if asks and not viewer.auto else Attendance.AUTO


def _running_compaction(session: OpenCodeTranscript) -> Fields | None:
    last = [row for row in session.rows.index() if row.type == "compaction"][-1:]
    return next((message for _, message in session.rows.load(last) if message.get("status") == "running"), None)


def _competitors(own: Path, project: Path) -> Iterator[Path]:
    for folder in (own.parent, project / ".opencode" / "plugins"):
        for path in (*folder.glob("*.[jt]s"), *folder.glob("*/*.[jt]s")):
            with suppress(OSError):
                if path.parent != own and _COMPACTION_HOOK.search(path.read_bytes()):
                    yield path
