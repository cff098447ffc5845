"""What Claude Code prints with `--output-format stream-json`."""

from copy import copy
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.ledger.models import known_window
from ctxvet.session.context import Compaction, WindowClue
from ctxvet.session.items import Item, Kind
from ctxvet.transcripts.blocks import Message, Reply, ReplyNames, Tokens, Usage
from ctxvet.transcripts.fields import count, string
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.linear import LinearTranscript
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.transcript import Export, Rewrite

from . import handoff
from .content import record_pieces
from .records import NO_MODEL, TranscriptRecord


class _ModelUsage(Struct, rename="camel"):
    """One model's entry in a run's result."""

    context_window: Tokens = 0


class _StreamEvent(Struct):
    """A piece of a reply as the API streamed it."""

    type: str = ""
    usage: Usage | None = None


class _Record(Struct):
    """One line of the log."""

    type: str
    subtype: str | None = None
    session_id: str | None = None
    parent_tool_use_id: str | None = None
    timestamp: Any = None
    message: Message | str | None = None
    is_synthetic: bool | None = field(default=False, name="isSynthetic")
    origin: Any = None
    cwd: str | None = None
    model: str | None = None
    claude_code_version: str | None = None
    compact_metadata: dict[str, Any] | None = None
    event: _StreamEvent | str | None = None
    usage: Usage | None = None
    model_usage: dict[str, _ModelUsage] | None = field(default=None, name="modelUsage")


_decode = msgspec.json.Decoder(_Record, strict=False).decode


class _StreamLayout(Layout):
    """The main conversation of a log, or one subagent's."""

    boundary_mark = b'"compact_boundary"'
    state_marks = (b'"claude_code_version"', b'"cache_read_input_tokens"')

    def __init__(self, model: str, sized: bool, parent: str | None = None) -> None:
        super().__init__(model, sized)
        self.parent = parent  # the call that started the subagent whose context this is
        self._session = ""
        self._names = ReplyNames()

    @staticmethod
    def decode(line: bytes | str) -> _Record:
        return _decode(line)

    def is_boundary(self, record: _Record) -> bool:
        return record.subtype == "compact_boundary" and record.parent_tool_use_id == self.parent

    @staticmethod
    def pieces(record: _Record) -> list[Piece]:
        as_saved = TranscriptRecord(
            record.type, message=record.message, is_meta=record.is_synthetic, origin=record.origin
        )
        as_saved.is_sidechain = record.parent_tool_use_id is not None
        return record_pieces(as_saved)

    def take(self, record: _Record, offset: int, length: int) -> None:
        if record.subtype == "init":
            self._start(record)
        if record.parent_tool_use_id != self.parent:
            return
        self.id = self.id or record.session_id or ""
        time = record.timestamp if isinstance(record.timestamp, str) else ""
        if self.is_boundary(record):
            facts = record.compact_metadata
            seconds = count(facts, "duration_ms") / 1000
            self.compact(Compaction(string(facts, "trigger"), count(facts, "pre_tokens"), offset, time, seconds))
        elif isinstance(record.message, Message) and record.type == "assistant":
            self._assistant(record, record.message, offset, length, time)
        elif isinstance(record.message, Message):
            self._names.note_user_turn()
            self.add(self._user(record) if self.keeps_items else (), offset, length, time)
        elif isinstance(event := record.event, _StreamEvent) and event.type == "message_delta":
            self._finish(event.usage, offset + length)
        elif record.type == "result":
            self._result(record, offset + length)

    def _start(self, record: _Record) -> None:
        if self._session not in ("", record.session_id) and self.parent is None:
            self.clear()  # another run appended to the same log, or /clear
        self._session = record.session_id or ""
        self.cwd, self.version = self.cwd or record.cwd or "", record.claude_code_version or ""
        self.model = record.model or self.model

    def _assistant(self, record: _Record, message: Message, offset: int, length: int, time: str) -> None:
        if message.model == NO_MODEL:  # the model never sees it
            return
        if message.model and not self.model.startswith(f"{message.model}["):
            self.model = message.model
        usage = message.call("", time, offset + length)
        stopped = message.stop_reason is not None
        reply = self._names.name(message.id or f"reply-{offset}", "", usage.input if usage else 0, stopped)
        self.add(self.pieces(record) if self.keeps_items else (), offset, length, time, reply)
        if usage:
            self.note_call(replace(usage, id=reply))

    def _user(self, record: _Record) -> list[Piece]:
        pieces = self.pieces(record)
        if self.compaction and not self.items and pieces and pieces[0].kind in (Kind.USER, Kind.REMINDER):
            title = "the client's summary of what came before"
            pieces[0] = Piece(Kind.SUMMARY, "summary", pieces[0].text, title, block=pieces[0].block)
        return pieces

    def _result(self, record: _Record, end: int) -> None:
        used = (record.model_usage or {}).get(self.model)
        if used and used.context_window and used.context_window != known_window(self.model):
            self.clue = WindowClue("the run's result", used.context_window)
        # Its own figures are sums over the run. Only its iterations speak of the last call.
        step = Reply(usage=record.usage).call("", "", 0) if record.usage and record.usage.iterations else None
        if step and self.last_call and step.input == self.last_call.input:
            self._finish(Usage(output_tokens=step.output), end)

    def _finish(self, usage: Usage | None, end: int) -> None:
        """A reply's lines carry the output count from the start of its stream; this is the real one."""
        if usage and usage.output_tokens and (call := self.last_call) and not call.final:
            self.note_call(replace(call, output=usage.output_tokens, final=True, end=end))


class StreamJsonTranscript(LinearTranscript):
    """A saved or piped log. The client cannot resume one, so approval writes a hand-off."""

    layout_kind = _StreamLayout
    agent = "claude-code"
    writes = "handoff"
    _parent: str | None = None

    def _new_layout(self) -> Layout:
        return _StreamLayout(self.model, self.sized, self._parent)

    def export(self, rewrite: Rewrite) -> Export:
        return handoff.export(rewrite)

    def subagent(self, item: Item) -> "StreamJsonTranscript | None":
        found = copy(self)
        found._parent = item.tool_use_id
        found._forget()
        return found if item.tool_use_id and found.read().items else None
