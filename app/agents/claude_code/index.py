"""One quick pass over a whole session file for its calls and compactions."""

import re

from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.session.context import Call, Compaction
from ctxvet.text import one_line
from ctxvet.transcripts.blocks import Reply, ReplyNames
from ctxvet.transcripts.lines import records_on

from .records import RecordHead, decode_outline, decode_progress

# The pattern keeps an id from naming a path outside the session's folder.
AGENT_ID = re.compile(rb'agentId"?: ?"?([A-Za-z0-9_-]{1,80})')
_SAFE_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")
_TOOL_USE_ID = re.compile(rb'"tool_use_id": ?"([\w-]{1,100})"')


class ThreadCalls(Struct):
    """The calls and compactions of the main conversation, or of the sidechains."""

    calls: dict[str, Call] = {}
    compactions: list[tuple[int, Compaction]] = []
    _names: ReplyNames = field(default_factory=ReplyNames)

    def take(self, record: RecordHead, offset: int, length: int) -> None:
        if record.type == "user":
            self._names.note_user_turn()
        elif record.type == "assistant" and isinstance(record.message, Reply):
            reply_id = record.message.id or record.name(offset)
            call = record.message.call(reply_id, record.time, offset + length)
            stopped = record.message.stop_reason is not None
            name = self._names.name(reply_id, record.request_id or "", call.input if call else 0, stopped)
            if call:
                self.calls[name] = call if name == reply_id else replace(call, id=name)
        elif compaction := record.compaction(offset):
            self.compactions.append((len(self.calls), compaction))


class FileCalls(Struct):
    """The calls of one file, by thread."""

    main: ThreadCalls = field(default_factory=ThreadCalls)
    sidechains: ThreadCalls = field(default_factory=ThreadCalls)
    repeated: dict[str, ThreadCalls] = {}  # by subagent, what the parent's file holds of it
    briefs: dict[str, str] = {}
    started: dict[str, str] = {}  # the tool call that started each subagent, by the subagent's id

    @property
    def is_subagent_file(self) -> bool:
        return not self.main.calls and not self.main.compactions

    @property
    def own(self) -> ThreadCalls:
        return self.sidechains if self.is_subagent_file else self.main

    def take_line(self, offset: int, line: bytes) -> None:
        for start, length, record in records_on(decode_outline, offset, line):
            (self.sidechains if record.is_sidechain else self.main).take(record, start, length)
            if record.type == "user" and not record.is_sidechain and b'"agentId"' in line:
                self._note_subagent(line)
            elif record.type == "progress" and b'"agent_progress"' in line:
                self._note_progress(offset, line)

    def _note_progress(self, offset: int, line: bytes) -> None:
        for start, length, record in records_on(decode_progress, offset, line):
            step = record.data
            self.repeated.setdefault(step.agent_id, ThreadCalls()).take(step.message, start, length)
            if _SAFE_ID.fullmatch(step.agent_id):
                self.started.setdefault(step.agent_id, record.started_by)
            if step.prompt:
                self.briefs.setdefault(step.agent_id, one_line(step.prompt, 100))

    def _note_subagent(self, line: bytes) -> None:
        agent, call = AGENT_ID.search(line, line.rfind(b'"agentId"')), _TOOL_USE_ID.search(line)
        if agent and call:
            self.started.setdefault(agent[1].decode(), call[1].decode())
