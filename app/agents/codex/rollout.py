"""The rollouts of Codex CLI."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.estimator import Family
from ctxvet.session.context import Call, Compaction, WindowClue
from ctxvet.session.items import Kind, Layer
from ctxvet.transcripts.blocks import Tokens
from ctxvet.transcripts.handoff import HandoffTranscript
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.lines import check_depth
from ctxvet.transcripts.pieces import Piece

from .content import Fields, compacted_pieces, is_from_model, item_pieces, running_process, set_command

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")


class _Usage(Struct, frozen=True):
    input_tokens: Tokens = 0  # with the cached ones
    cached_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    output_tokens: Tokens = 0  # with the reasoning


class _Totals(Struct, frozen=True):
    input_tokens: int | None = 0
    output_tokens: int | None = 0


class _Info(Struct):
    total_token_usage: _Totals = _Totals()
    last_token_usage: _Usage = _Usage()
    model_context_window: Tokens = 0


class _Event(Struct):
    type: str = ""
    info: _Info | None = None
    model_context_window: Tokens = 0
    num_turns: int = 0


class _Facts(Struct):
    id: str | None = None
    cwd: str | None = None
    model: str | None = None
    cli_version: str | None = None
    base_instructions: Fields | str | None = None


class _Compacted(Struct):
    message: str | None = None
    replacement_history: list[Fields] | None = None


class _Line(Struct):
    type: str
    timestamp: str | None = None
    payload: msgspec.Raw = msgspec.Raw(b"{}")


class _Record(Struct):
    type: str
    time: str
    payload: Any  # None for a type that says nothing about the context


_decode_line = msgspec.json.Decoder(_Line).decode
_PAYLOADS: dict[str, msgspec.json.Decoder[Any]] = {
    name: msgspec.json.Decoder(kind)
    for name, kind in zip(_TYPES, (_Facts, Fields, _Event, _Facts, _Compacted), strict=True)
}


def _decode(line: bytes | str) -> _Record:
    found = _decode_line(line)
    decoder = _PAYLOADS.get(found.type)
    payload = decoder.decode(found.payload) if decoder else None
    # In a list, because a result's parts go one level deeper when they are turned into a block.
    check_depth([payload.replacement_history if isinstance(payload, _Compacted) else payload])
    return _Record(found.type, found.timestamp or "", payload)


class _CodexLayout(Layout):
    decode = staticmethod(_decode)
    boundary_mark = b'"compacted"'
    state_marks = (b'"turn_context"', b'"last_token_usage"')

    def __init__(self, model: str, sized: bool) -> None:
        super().__init__(model, sized)
        self._threads: set[str] = set()
        self._counted: object = None

    @property
    def family(self) -> Family:
        return Family.OPENAI  # the first records come before the one that names the model

    def clear(self) -> None:
        super().clear()
        # Nothing names a reply: it is a run of the model's items, which its usage or any other item ends.
        self._speaking = self._unmeasured = ""
        self._early: tuple[Call, object] | None = None
        self._commands: dict[str, str] = {}  # by call id, and by the id of a running process

    def is_boundary(self, record: _Record) -> bool:
        return record.type == "compacted"

    @staticmethod
    def pieces(record: _Record) -> list[Piece]:
        payload = record.payload
        if isinstance(payload, _Compacted):
            return compacted_pieces(payload.message or "", payload.replacement_history)
        if isinstance(payload, _Facts):
            given = payload.base_instructions
            text = given.get("text") if isinstance(given, dict) else given
            if isinstance(text, str):
                return [Piece(Kind.PREFIX, "system", text, "system prompt", layer=Layer.SYSTEM)]
        return item_pieces(payload) if isinstance(payload, dict) else []

    def take(self, record: _Record, offset: int, length: int) -> None:
        payload = record.payload
        if isinstance(payload, _Event):
            self._event(payload, record.time, offset + length)
        elif isinstance(payload, dict):
            self._item(record, offset, length)
        elif isinstance(payload, _Compacted):
            last = self.last_call
            self.compact(Compaction("", last.input + last.output if last else 0, offset, record.time))
            self.add(self.pieces(record) if self.keeps_items else (), offset, length, record.time)
        elif isinstance(payload, _Facts):
            self.model, self.cwd = payload.model or self.model, self.cwd or payload.cwd or ""
            if record.type == "session_meta":
                self._thread(record, offset, length)

    def _thread(self, record: _Record, offset: int, length: int) -> None:
        """A fork repeats its parent's records after its own first one, so a new thread starts afresh."""
        facts: _Facts = record.payload
        if not self._threads:
            self.id, self.version = facts.id or "", facts.cli_version or ""
            self.add(self.pieces(record) if self.keeps_items else (), offset, length, record.time)
        elif facts.id not in self._threads:
            self.clear()
            self._counted = None
        self._threads.add(facts.id or "")

    def _item(self, record: _Record, offset: int, length: int) -> None:
        early, self._early = self._early, None
        if not is_from_model(record.payload):
            self._speaking, early = "", None
        elif not self._speaking:
            self._speaking = self._unmeasured = f"reply-{offset}"
        if self.keeps_items:
            pieces = self.pieces(record)
            for piece in pieces:
                self._follow_process(piece)
            self.add(pieces, offset, length, record.time, self._speaking)
        if early:
            call = replace(early[0], id=self._speaking, end=offset + length)
            self.note_call(call, early[1])
            self._unmeasured = ""

    def _follow_process(self, piece: Piece) -> None:
        """A long command ends in a later poll. Named after it, the poll's failure is that command's."""
        if piece.kind is Kind.TOOL_USE:
            if piece.label == "write_stdin":
                set_command(piece, self._commands.get(str((piece.arguments or {}).get("session_id")), ""))
            self._commands[piece.tool_use_id] = piece.details.target
        elif piece.kind is Kind.TOOL_RESULT:
            command = self._commands.pop(piece.tool_use_id, "")
            if process := running_process(piece):
                self._commands[process] = command

    def _event(self, event: _Event, time: str, end: int) -> None:
        if window := event.info.model_context_window if event.info else event.model_context_window:
            self.clue = WindowClue("recorded by Codex", window)
        if event.type == "thread_rolled_back":
            self.drop_turns(event.num_turns)
            self._speaking = self._unmeasured = ""
        elif event.type == "token_count" and event.info:
            self._usage(event.info, time, end)

    def _usage(self, info: _Info, time: str, end: int) -> None:
        usage = info.last_token_usage
        identity = (info.total_token_usage, usage)
        # The event is sent again with each update of the rate limits, and with zeros after a compaction.
        if identity == self._counted or not (sent := usage.input_tokens):
            return
        self._counted = identity
        read = min(usage.cached_input_tokens or 0, sent)
        written = min(usage.cache_write_input_tokens or 0, sent - read)
        uncached, output = sent - read - written, usage.output_tokens or 0
        call = Call(self._unmeasured, self.model, uncached, read, written, output, time=time, end=end)
        if self._unmeasured:
            self.note_call(call, identity)
        else:  # older versions write the usage before the reply
            self.last_call, self._early = call, None if self.midway else (call, identity)
        self._speaking = self._unmeasured = ""


class CodexTranscript(HandoffTranscript):
    layout_kind = _CodexLayout
    agent = "codex"
    program = "codex"
    resume_word = "resume"

    @classmethod
    def recognises(cls, records: Sequence[Mapping[str, object]], head: bytes) -> bool:
        return any(record.get("type") in _TYPES and isinstance(record.get("payload"), dict) for record in records[-2:])
