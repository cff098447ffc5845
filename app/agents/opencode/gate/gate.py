"""Installs the plugin, and translates for it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Attendance, Change, Gate, Installation, Landing, Question, decode
from ctxvet.agents.gate_files import MOVED
from ctxvet.agents.registry import split_name
from ctxvet.agents.shim.folder import ShimFolder
from ctxvet.session.items import Author, Item
from ctxvet.session.reference import SessionRef

from ..config import asks_before_acting
from ..editing import messages_for
from ..fields import NOTE, Fields, at, model_of, string, table
from ..tools import TOOL_PREFIX
from ..transcript import OpenCodeTranscript
from .request import Request

if TYPE_CHECKING:
    from ..agent import OpenCode

_SHIM = Path(__file__).with_name("shim")
_FETCHING = "ctxvet"  # ends the id of a compaction that the plugin started
_BACKGROUND = "`experimental.background_compaction` is on in opencode.json, so OpenCode may compact without asking"


class _Viewer(Struct):
    """A terminal that has the session open."""

    auto: bool = False


class _Client(Struct):
    """What the plugin says besides a `Question`."""

    viewer: _Viewer | None = None


class OpenCodeGate(Gate):
    """The plugin is a folder of its own, so no file of the person's is edited."""

    agent: "OpenCode"

    @property
    def _shim(self) -> ShimFolder:
        return ShimFolder(self, self.agent.config_folder / "plugins" / "ctxvet", _SHIM, ["server.js", "tui.js"])

    def is_present(self) -> bool:
        """OpenCode 1 has the same folders, and cannot load this plugin."""
        return super().is_present() and not self.agent.unreadable()

    def install(self, hook_only: bool = False) -> list[str]:
        return [f"a plugin in {self._shim.folder}"] if self._shim.install() else []

    def uninstall(self) -> bool:
        return self._shim.uninstall()

    def upgrade(self) -> None:
        self._shim.renew()

    def installation(self, project: Path) -> Installation:
        if not self._shim.exists():
            return Installation(str(self._shim.folder))
        problems = [MOVED] if self._shim.is_outdated() else []
        problems += [_BACKGROUND] if at(self.agent.config(project), "experimental", "background_compaction") else []
        return Installation(str(self._shim.folder), plugin=True, problems=tuple(problems))

    def parse(self, verb: str, sent: bytes) -> Question:
        question, viewer = decode(sent, Question), decode(sent, _Client).viewer
        ref = SessionRef(self.agent.key, self.agent.store, question.session)
        question = replace(question, session=str(ref), can_defer=False, can_ask=False, attendance=Attendance.HEADLESS)
        if question.event not in ("compact", "choice", "summary"):
            return question
        session = self.agent.open(ref)
        running = _running_compaction(session)
        if running is None:  # a summary that the client prepares ahead of time
            return Question(event="ignored")
        conversation = table(question.conversation) | {"created": at(running, "time", "created")}
        question = replace(question, trigger="auto" if running.get("reason") == "auto" else "manual")
        question = replace(question, conversation=conversation, fetched=string(running, "id").endswith(_FETCHING))
        return replace(question, can_ask=True, attendance=self._attendance(session, viewer)) if viewer else question

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        tools = tuple(replace(tool, name=TOOL_PREFIX + tool.name) for tool in answer.tools)
        fields = msgspec.structs.asdict(replace(answer, tools=tools))
        created = at(question.conversation, "created")
        return fields | {"store": str(self.agent.store), "trigger": question.trigger, "created": created}

    def translate(self, question: Question, change: Change) -> Any:
        """The client sends `native`. The note holds the same messages as they would be stored, for the reader."""
        source = self.agent.open(SessionRef(self.agent.key, *split_name(Path(question.session))))
        stored = list(messages_for(source, change.after, time.time_ns() // 10**6))
        request = Request(model_of(question.conversation), string(question.conversation, "provider"))
        sent = [message for each in stored for message in request.messages(each)]
        prefix = sum(part.tokens for part in change.after if not part.item.recorded and part.text is None)
        return {"native": {"messages": sent}, "metadata": {NOTE: {"version": 1, "prefix": prefix, "messages": stored}}}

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

    def _attendance(self, session: OpenCodeTranscript, viewer: _Viewer) -> Attendance:
        info = session.rows.info()
        config = self.agent.config(Path(string(info, "location", "directory") or os.curdir))
        asks = asks_before_acting(config) or asks_before_acting(info)
        return Attendance.ASKS if asks and not viewer.auto else Attendance.AUTO


def _running_compaction(session: OpenCodeTranscript) -> Fields | None:
    last = [row for row in session.rows.index() if row.type == "compaction"][-1:]
    return next((message for _, message in session.rows.load(last) if message.get("status") == "running"), None)
