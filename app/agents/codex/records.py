"""The lines of a rollout, decoded as far as they say something about the context."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from ctxvet.session.context import Count, Origin
from ctxvet.session.tools import CallOutcome
from ctxvet.transcripts.blocks import Tokens
from ctxvet.transcripts.fields import Fields, string
from ctxvet.transcripts.lines import check_depth


class TokenUsage(Struct, frozen=True):
    """Of one API call."""

    input_tokens: Tokens = 0  # with the cached ones
    cached_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    output_tokens: Tokens = 0  # with the reasoning


class Totals(Struct, frozen=True):
    """The usage of a whole thread so far."""

    input_tokens: int | None = 0
    output_tokens: int | None = 0


class UsageRecord(Struct):
    """Written as soon as a reply ends."""

    usage: TokenUsage = TokenUsage()
    response_id: str | None = None
    model: str | None = None


class TokenCount(Struct):
    """Written after a reply, and again whenever the rate limits change."""

    total_token_usage: Totals = Totals()
    last_token_usage: TokenUsage = TokenUsage()
    model_context_window: Tokens = 0


class Shown(Struct):
    """What the client displayed. It is not sent."""

    type: str = ""
    exit_code: int | None = None
    process_id: str | int | None = None


class Goal(Struct):
    """What the thread works towards until it is reached."""

    objective: str = ""
    status: str = ""


class EventMessage(Struct):
    """An `event_msg`."""

    type: str = ""
    info: TokenCount | None = None
    model_context_window: Tokens = 0
    num_turns: int = 0
    item: Shown | None = None
    turn_attribution: Any = None
    goal: Goal | None = None
    thread_settings: Any = None
    rate_limits: Any = None


class HistoryBase(Struct, frozen=True):
    """The part of an earlier rollout that this one continues."""

    thread_id: str = ""  # the last id in that file's name
    end_ordinal_exclusive: int = 0
    end_byte_offset: int = 0


class SessionMeta(Struct):
    """A `session_meta`."""

    id: str | None = None
    cwd: str | None = None
    cli_version: str | None = None
    source: Fields | str | None = None
    base_instructions: Fields | str | None = None
    history_base: HistoryBase | None = None
    forked_from_id: str | None = None
    agent_nickname: str | None = None

    @property
    def started_by_program(self) -> bool:
        """Tells a subagent, a reviewer or a background job, whose prompts are not the person's."""
        return isinstance(self.source, dict) and not self.source.keys().isdisjoint(("subagent", "internal"))


class TurnContext(Struct):
    """The settings of one turn."""

    turn_id: str | None = None
    cwd: str | None = None
    model: str | None = None
    approval_policy: Any = None
    approvals_reviewer: Any = None


class Metadata(Struct, frozen=True):
    """What the client notes beside an item."""

    fallback_token_limit_override: Tokens = None


class CompactedHistory(Struct):
    """The history that a compaction left."""

    message: str | None = None
    replacement_history: list[Fields] | None = None


class RolloutNote(Struct, frozen=True, omit_defaults=True):
    """What ctxvet adds to a line that it writes. Codex ignores it."""

    origin: Origin | None = None
    title: str = ""
    tokens: tuple[Count, ...] = ()  # of each piece, as approved
    outcome: CallOutcome | None = None
    exit_code: int | None = None
    is_summary: bool = False


class RolloutLine(Struct):
    """One line."""

    type: str
    time: str
    payload: Any  # None for a type that says nothing about the context
    metadata: Metadata | None = None
    note: RolloutNote | None = None

    @property
    def kind(self) -> str:
        return self.payload.type if isinstance(self.payload, EventMessage) else self.type


class RawLine(Struct):
    """A line whose payload is still raw."""

    type: str
    timestamp: str | None = None
    payload: msgspec.Raw = msgspec.Raw(b"{}")
    metadata: Metadata | None = None
    ctxvet: RolloutNote | None = None


_decode_line = msgspec.json.Decoder(RawLine).decode
PAYLOADS: dict[str, msgspec.json.Decoder[Any]] = {
    "session_meta": msgspec.json.Decoder(SessionMeta),
    "response_item": msgspec.json.Decoder(Fields),
    "event_msg": msgspec.json.Decoder(EventMessage),
    "turn_context": msgspec.json.Decoder(TurnContext),
    "compacted": msgspec.json.Decoder(CompactedHistory),
    "token_usage_record": msgspec.json.Decoder(UsageRecord),
}


def decode(line: bytes | str) -> RolloutLine:
    found = _decode_line(line)
    decoder = PAYLOADS.get(found.type)
    payload = decoder.decode(found.payload) if decoder else None
    if isinstance(payload, dict | CompactedHistory):
        # In a list, because a result's parts go one level deeper when they are turned into a block.
        check_depth([payload.replacement_history if isinstance(payload, CompactedHistory) else payload])
    return RolloutLine(found.type, found.timestamp or "", payload, found.metadata, found.ctxvet)


def history_items(compacted: CompactedHistory) -> Iterator[tuple[Fields, bool]]:
    """Yields the items that a compaction left, each with whether it is the summary."""
    items, summary = list(compacted.replacement_history or ()), compacted.message or ""
    holders = [item for item in items if summary and _last_text(item).endswith(summary)]
    if summary and not holders:
        holders = [user_message(summary)]
        items += holders
    for item in items:
        yield item, bool(holders) and item is holders[-1]


def user_message(text: str) -> Fields:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def parts_of(content: Any) -> list[Fields]:
    """Returns a message's content, or a tool's output, as a list of parts."""
    listed = content if isinstance(content, list) else [content] if content else []
    return [part if isinstance(part, dict) else {"text": string(part)} for part in listed]


def _last_text(item: Fields) -> str:
    return "".join(string(part.get("text")) for part in parts_of(item.get("content"))[-1:])
