"""Lays out the request that Codex builds from a rollout."""

import zlib

from msgspec.structs import replace

from ctxvet.ledger.estimator import Family
from ctxvet.session.context import REPEATED_ID, Call, Compaction, WindowClue
from ctxvet.session.items import Author, Item, Kind, Layer, Topic
from ctxvet.session.tools import Role
from ctxvet.text import one_line
from ctxvet.transcripts.fields import Fields, as_json, string
from ctxvet.transcripts.layout import Layout
from ctxvet.transcripts.pieces import Piece

from .chain import ChainFile
from .content import is_from_model, record_pieces
from .messages import GOAL
from .records import (
    CompactedHistory,
    EventMessage,
    RolloutLine,
    SessionMeta,
    TokenCount,
    TokenUsage,
    TurnContext,
    UsageRecord,
    decode,
)
from .results import Processes

_SPEEDS = {"priority": "fast", "fast": "fast", "flex": "flex"}  # by service tier


class CodexLayout(Layout):
    """The history of the last compaction, then every item after it."""

    decode = staticmethod(decode)
    pieces = staticmethod(record_pieces)
    boundary_mark = b'"compacted"'
    state_marks = (b'"turn_context"', b'"last_token_usage"', b'"token_usage_record"')

    def __init__(self, model: str, sized: bool, file: ChainFile, polled: dict[str, str]) -> None:
        self._file, self._polled = file, polled
        super().__init__(model, sized)
        self._threads: set[str] = set()
        self.stored_prompt: list[Item] = []  # the system prompt in the first record
        self._speed = self._turn = ""
        self.turns_owed = 0  # those that a rollback took back from before the compaction
        self._counted: object = None
        self._recorded: TokenUsage | None = None  # a `token_count` repeats it
        self._unseen_output = 0  # of the last call, if the file holds no reply for it

    @property
    def family(self) -> Family:
        return Family.OPENAI  # the first records come before the one that names the model

    def clear(self) -> None:
        super().clear()
        # Nothing names a reply: it is a run of the model's items, which its usage or any other item ends.
        self._speaking = self._unmeasured = ""
        self._early: tuple[Call, object] | None = None
        self._processes = Processes(self._polled)
        self._roles: dict[str, Role] = {}  # by call id
        self._goals: set[str] = set()

    def is_boundary(self, record: RolloutLine) -> bool:
        """One that ctxvet wrote only carries the client's state."""
        return record.type == "compacted" and record.note is None

    def take(self, record: RolloutLine, offset: int, length: int) -> None:
        payload = record.payload
        if offset in self._file.chain.seams:
            self._start_afresh(record, offset)
        elif isinstance(payload, EventMessage):
            self._take_event(payload, record.time, offset + length)
        elif isinstance(payload, dict):
            self._take_item(record, offset, length)
        elif isinstance(payload, UsageRecord):
            self._take_usage_record(payload, record.time, offset + length)
        elif isinstance(payload, TurnContext):
            self.model, self.cwd = payload.model or self.model, self.cwd or payload.cwd or ""
            self._turn = payload.turn_id or ""
        elif isinstance(payload, SessionMeta):
            self._take_thread(record, offset, length)
        elif isinstance(payload, CompactedHistory) and self.is_boundary(record):
            self._start_afresh(record, offset)
            self._add(record, offset, length)

    def take_back(self, turns: int) -> None:
        """A compaction goes with the turn in which it was made."""
        start = self.compaction.position if self.compaction else -1
        prompts = {item.position for item in self.items if item.kind is Kind.USER and item.position > start}
        self.turns_owed = max(turns - len(prompts), 0) if self.compaction and self.keeps_items else 0
        self.drop_turns(turns)
        self._speaking = self._unmeasured = ""

    def _start_afresh(self, record: RolloutLine, offset: int) -> None:
        last = self.last_call
        self.compact(Compaction("", last.input + last.output if last else 0, offset, record.time))
        self.prefix = list(self.stored_prompt)

    def _take_thread(self, record: RolloutLine, offset: int, length: int) -> None:
        """An older fork repeats its parent's records after its own first one, so a new thread starts afresh."""
        thread: SessionMeta = record.payload
        if not self._threads:
            if record.note:
                self.origin, self.title = record.note.origin, one_line(record.note.title, 200)
            self._add(record, offset, length)
            self.stored_prompt = list(self.prefix)
        elif thread.id not in self._threads and not thread.history_base:
            self.clear()
            self.prefix, self._counted = list(self.stored_prompt), None
        self._threads.add(thread.id or "")

    def _take_item(self, record: RolloutLine, offset: int, length: int) -> None:
        early, self._early = self._early, None
        if not is_from_model(record.payload):
            self._speaking, early = "", None
        elif not self._speaking:
            self._speaking = self._unmeasured = _reply_id(self._turn, record.payload, offset)
        self._add(record, offset, length, self._speaking)
        if early:
            call = replace(early[0], id=self._speaking, end=offset + length)
            self.note_call(call, early[1])
            self._unmeasured = ""

    def _add(self, record: RolloutLine, offset: int, length: int, reply: str = "") -> None:
        if not self.keeps_items:
            return
        for piece in record_pieces(record):
            if piece.kind is Kind.TOOL_RESULT and not self.midway and piece.tool_use_id not in self._roles:
                continue  # Codex does not send an output whose call is gone
            self._put_in_context(piece, offset)
            self.add([piece], offset, length, record.time, reply)

    def _put_in_context(self, piece: Piece, offset: int) -> None:
        """Settles what a record cannot say by itself."""
        if piece.kind is Kind.TOOL_USE:
            self._roles[piece.tool_use_id] = piece.tool.role
            self._processes.call(piece)
            if piece.tool.name.endswith("create_goal"):
                self._goals.add(piece.details.target)
        elif piece.kind is Kind.TOOL_RESULT:
            self._processes.result(piece)
            if self._roles.get(piece.tool_use_id) is not Role.QUESTION:
                piece.words = ""
        elif piece.kind is Kind.PREFIX:
            self._settle_prefix(piece)
        elif piece.kind is Kind.SUMMARY and piece.opaque and self._unseen_output:
            piece.known_size = piece.known_size or self._unseen_output
        elif piece.words:
            self._settle_author(piece, offset)

    def _settle_prefix(self, piece: Piece) -> None:
        if self._roles or self.calls:  # sent in mid-conversation, so no part of what the first call measured
            piece.kind, piece.standing = Kind.REMINDER, True
        elif piece.layer is Layer.SYSTEM:  # in code mode this one is sent, and the stored one is not
            self.prefix = [item for item in self.prefix if item not in self.stored_prompt]

    def _settle_author(self, piece: Piece, offset: int) -> None:
        thread = self._file.chain.thread
        if thread.started_by_program and offset >= self._file.own_start and not self._is_inherited(thread):
            # What a compaction kept of a fork may be the person's or not. The context before it says which.
            is_unclear = thread.forked_from_id and self.compaction and self.compaction.position == offset
            piece.title, piece.label = piece.words, "program"
            piece.words, piece.author = "", Author.OTHER_AGENT
            piece.topic = Topic.NONE if is_unclear else Topic.BRIEF
            self.title = self.title or f"{thread.agent_nickname or 'a thread'}, started by Codex"
        elif piece.name == GOAL:
            # Codex repeats a goal with every turn. It is the person's where it first shows, unless the agent set it.
            is_repeat = piece.kind is Kind.REMINDER and piece.words in self._goals
            self._goals.add(piece.words)
            if is_repeat:
                piece.words = ""
            else:
                piece.kind, piece.label, piece.topic = Kind.USER, "you", Topic.NONE
                piece.title = piece.series = ""

    def _is_inherited(self, thread: SessionMeta) -> bool:
        """Ids start with their time, so a turn that a fork copied from its parent sorts before the fork."""
        return bool(thread.forked_from_id) and "" < self._turn < (thread.id or "")

    def _take_event(self, event: EventMessage, time: str, end: int) -> None:
        if window := event.info.model_context_window if event.info else event.model_context_window:
            self.clue = WindowClue("recorded by Codex", window)
        if event.type == "thread_rolled_back":
            self.take_back(event.num_turns)
        elif event.type == "token_count" and event.info:
            self._take_token_count(event.info, time, end)
        elif event.thread_settings:
            self._speed = _SPEEDS.get(string(event.thread_settings, "service_tier"), "")
        elif event.item:
            self._processes.shown(event.item)

    def _take_usage_record(self, record: UsageRecord, time: str, end: int) -> None:
        if record.usage.input_tokens:
            self._recorded = record.usage
            self._count(self._call(record.usage, record.model, time, end), record.response_id)

    def _take_token_count(self, count: TokenCount, time: str, end: int) -> None:
        usage = count.last_token_usage
        identity = (count.total_token_usage, usage)
        # The event is sent again with each update of the rate limits, and with zeros after a compaction.
        if identity == self._counted or usage == self._recorded or not usage.input_tokens:
            return
        self._counted = identity
        call = self._call(usage, None, time, end)
        if not call.id and not self.midway:  # older versions write the usage before the reply
            self._early = call, identity
        self._count(call, identity)

    def _call(self, usage: TokenUsage, model: str | None, time: str, end: int) -> Call:
        sent = usage.input_tokens or 0
        read = min(usage.cached_input_tokens or 0, sent)
        written = min(usage.cache_write_input_tokens or 0, sent - read)
        uncached, output = sent - read - written, usage.output_tokens or 0
        model = model or self.model
        return Call(self._unmeasured, model, uncached, read, written, output, time=time, end=end, speed=self._speed)

    def _count(self, call: Call, identity: object) -> None:
        if call.id:
            self.note_call(call, identity)
        self.last_call = call
        self._unseen_output = 0 if call.id or self._early else call.output
        self._speaking = self._unmeasured = ""


def _reply_id(turn: str, first_item: Fields, offset: int) -> str:
    """The id starts alike in an older fork, which repeats the turn at another offset, perhaps without its calls."""
    name = turn or first_item.get("call_id") or first_item.get("encrypted_content") or first_item.get("content")
    return f"reply-{zlib.crc32(as_json(name).encode()):08x}{REPEATED_ID}{offset}"
