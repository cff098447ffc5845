"""Picks the lines of one rollout that a new one needs.

Items are written one to a line, also those that a compaction left. With them go the records of their turns and
what the client displayed for them. Any record that is not known here is taken for state, and stays.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item, Kind
from ctxvet.session.tools import CallOutcome
from ctxvet.transcripts.fields import Fields
from ctxvet.transcripts.lines import decode_line, load_exactly
from ctxvet.transcripts.transcript import Part

from .content import BLOCKS_PER_ITEM
from .editing import edited
from .records import CompactedHistory, RawLine, RolloutNote, Shown, history_items, parts_of, user_message
from .rollout import CodexTranscript

Place = tuple[int, int]  # of an item: its line's position, and its number within a `compacted` line

_TURN_STARTS = ("task_started", "turn_started")
_OF_A_TURN = (*_TURN_STARTS, "task_complete", "turn_complete", "turn_aborted", "turn_context")
_USAGE = ("token_count", "token_usage_record")
# A goal lives in Codex's database, so its event alone would only claim that one is set.
_LEFT_OUT = ("session_meta", "thread_rolled_back", "context_compacted", "thread_goal_updated", "error", "warning")
_DISPLAY_STARTS = ("item_", "agent_", "user_message", "inter_agent_communication_metadata", "view_image", "turn_diff")
_DISPLAY_ENDS = ("_begin", "_end")


class _Payload(Struct):
    """As much of a payload as says what its line is."""

    type: str = ""
    item: Shown | None = None
    full: bool = False


class _Line(Struct):
    """Where a line is, and what it is."""

    position: int
    length: int
    kind: str  # the type of the record, or of the event
    payload: _Payload


class _Turn(Struct):
    """The lines of one turn. Those of a turn that is not needed are never loaded, but for its state."""

    lines: list[_Line | Fields] = []
    state: list[_Line] = []
    is_needed: bool = False


def _item_line(payload: Fields, note: RolloutNote, fields: Fields | None = None) -> Fields:
    return {"type": "response_item"} | (fields or {}) | {"payload": payload, "ctxvet": msgspec.to_builtins(note)}


class RunCopy:
    """The lines for `parts`. Only the first run of a new rollout brings the standing context and earlier state."""

    def __init__(self, source: CodexTranscript, parts: Sequence[Part], is_first: bool) -> None:
        self._source, self._is_first = source, is_first
        layout = source.layout
        self._compacted_at = layout.compaction.position if layout.compaction else -1
        self._kept: dict[Place, list[Part]] = defaultdict(list)
        self._inserts: dict[Place | None, list[Part]] = {}  # by the item that they come before
        self._sort(parts)
        self._context: dict[Place, list[Item]] = defaultdict(list)
        for item in (*layout.prefix, *layout.items):
            self._context[_place(item)].append(item)
        kept = {part.item.id for part in parts}
        left_out = [item for item in layout.items if item.id not in kept]
        self._unreasoned = {item.reply for item in left_out if item.kind is Kind.THINKING and item.reply}
        self._keeps_prompts = not any(item.typed for item in left_out)
        self._turns = [_Turn()]
        self._last_context_turn = self._turns[0]
        self._shown: list[_Line] = []  # display that waits for its item
        self._last_was_whole = False
        self._context_is_whole = True  # nothing was lost of the messages that the next `world_state` stands for

    def lines(self) -> Iterator[Fields]:
        for line in _scan(self._source, self._start()):
            self._take(line)
        self._last_context_turn.is_needed = True
        for turn in self._turns:
            for entry in turn.lines if turn.is_needed else turn.state:
                yield self._load(entry) if isinstance(entry, _Line) else entry
        yield from self._inserted(None)

    def _sort(self, parts: Sequence[Part]) -> None:
        waiting: list[Part] = []
        for part in parts:
            if not part.item.recorded:
                if part.text is not None:
                    waiting.append(part)
            # What a compaction left in a later run only repeats the runs before it.
            elif self._is_first or part.item.position != self._compacted_at:
                self._kept[_place(part.item)].append(part)
                if waiting:
                    self._inserts.setdefault(_place(part.item), []).extend(waiting)
                    waiting = []
        self._inserts[None] = waiting

    def _start(self) -> int:
        """Returns, for a later run, the last line that the runs before it stand for."""
        if self._is_first:
            return 0
        first = min((position for position, _ in self._kept), default=self._source.end)
        earlier = (position for position, _ in self._context if position < first)
        return max(self._compacted_at, *earlier, 0)

    def _take(self, line: _Line) -> None:
        if line.kind in _TURN_STARTS:
            self._turns.append(_Turn())
            self._shown, self._context_is_whole = [], True
        turn = self._turns[-1]
        if line.kind == "response_item":
            self._take_item(line)
        elif line.kind == "compacted":
            self._take_compacted(line)
        elif line.kind == "world_state":
            self._take_world_state(line)
        elif line.kind in _USAGE:
            self._context_is_whole = True
        elif line.kind in _OF_A_TURN:
            turn.lines.append(line)
            self._last_context_turn = turn if line.kind == "turn_context" else self._last_context_turn
        elif line.kind.startswith(_DISPLAY_STARTS) or line.kind.endswith(_DISPLAY_ENDS):
            self._take_display(line)
        elif line.kind not in _LEFT_OUT:
            turn.lines.append(line)
            turn.state.append(line)

    def _take_item(self, line: _Line) -> None:
        place = (line.position, 0)
        shown, self._shown = self._shown, []
        self._last_was_whole = self._is_whole(place)
        self._context_is_whole &= self._last_was_whole
        if place in self._kept:
            fields = self._load(line)
            self._write_item(place, fields["payload"], fields, shown if self._last_was_whole else [])

    def _take_compacted(self, line: _Line) -> None:
        """The record stays, without its items: it holds state, and tells Codex what it has to send again."""
        self._context_is_whole = False
        if not self._is_first or line.position < self._compacted_at:
            return
        fields = self._load(line)
        if line.position != self._compacted_at and "ctxvet" not in fields:
            return  # damaged, so the context was read without it
        payload = fields["payload"]
        history = history_items(CompactedHistory(payload.get("message"), payload.get("replacement_history")))
        beside = parts_of(payload.pop("replacement_history_metadata", None))
        payload.pop("latest_token_usage_record", None)
        if not self._keeps_prompts:
            payload.pop("retained_context", None)  # a second copy of the prompts
        self._turns[-1].lines.append(
            fields | {"payload": payload | {"message": "", "replacement_history": []}, "ctxvet": {}}
        )
        self._turns[-1].is_needed = True
        for number, (item, _) in enumerate(history):
            if (line.position, number) in self._kept:
                metadata = {"metadata": beside[number]} if number < len(beside) else {}
                self._write_item((line.position, number), item, metadata, [])

    def _take_world_state(self, line: _Line) -> None:
        """It says what standing context has been sent. Without it, Codex sends that part again."""
        is_true = self._context_is_whole or (line.payload.full and self._is_first)
        if is_true and line.position > self._compacted_at:
            self._turns[-1].lines.append(line)
            self._turns[-1].is_needed = True
        self._context_is_whole = True

    def _take_display(self, line: _Line) -> None:
        """A prompt is displayed after it is stored, and anything else before."""
        is_prompt = line.kind == "user_message" or (line.payload.item and line.payload.item.type == "UserMessage")
        if not is_prompt:
            self._shown.append(line)
        elif self._last_was_whole:
            self._turns[-1].lines.append(line)

    def _is_whole(self, place: Place) -> bool:
        parts = self._kept.get(place, [])
        return 0 < len(parts) == len(self._context.get(place, ())) and all(part.text is None for part in parts)

    def _write_item(self, place: Place, payload: Fields, fields: Fields, shown: list[_Line]) -> None:
        parts = sorted(self._kept[place], key=lambda part: part.item.block)
        item, turn = parts[-1].item, self._turns[-1]
        payload = edited(payload, {part.item.block % BLOCKS_PER_ITEM: part.text for part in parts})
        if item.reply in self._unreasoned:  # the provider refuses a known id without the reasoning that led to it
            payload.pop("id", None)
        is_result = item.kind is Kind.TOOL_RESULT and item.tool.outcome is not CallOutcome.RUNNING
        note = RolloutNote(
            tokens=tuple(part.tokens for part in parts),
            outcome=item.tool.outcome if is_result else None,
            exit_code=item.tool.exit_code,
            is_summary=item.kind is Kind.SUMMARY and not item.opaque and not item.name,
        )
        # Ahead of its turn, an insert outlasts a revert of that turn.
        at = len(turn.lines) if turn.is_needed else 0
        turn.lines[at:at] = self._inserted(place)
        turn.lines += [*shown, _item_line(payload, note, fields)]
        turn.is_needed = True

    def _inserted(self, place: Place | None) -> list[Fields]:
        parts = self._inserts.get(place, ())
        return [_item_line(_inserted_message(part), RolloutNote(tokens=(part.tokens,))) for part in parts]

    def _load(self, line: _Line) -> Any:
        fields = load_exactly(self._source.file.read(line.position, line.length))
        if not isinstance(fields, dict):
            raise CtxvetError(f"{self._source.path} was rewritten while it was being read")
        fields.setdefault("payload", {})
        return fields


def _inserted_message(part: Part) -> Fields:
    if part.item.kind is Kind.ASSISTANT:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": part.text}]}
    return user_message(part.text or "")


def _place(item: Item) -> Place:
    return item.position, item.block // BLOCKS_PER_ITEM


def _scan(source: CodexTranscript, start: int) -> Iterator[_Line]:
    decode_head, decode_payload = msgspec.json.Decoder(RawLine).decode, msgspec.json.Decoder(_Payload).decode
    for offset, raw in source.file.forward(start, source.end):
        for position, length, head in decode_line(decode_head, offset, raw)[0]:
            payload = _Payload()
            if head.type in ("event_msg", "world_state"):
                with suppress(ValueError, RecursionError):
                    payload = decode_payload(head.payload)
            yield _Line(position, length, payload.type if head.type == "event_msg" else head.type, payload)
