"""The lines of a pi session, and those that ctxvet adds to one."""

import re
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.session.context import Call, Count, Origin
from ctxvet.transcripts.fields import Fields, at, string, tables
from ctxvet.transcripts.lines import LineFile, check_depth, decode_line

Noted = TypeVar("Noted")

# Each is a `customType`. pi sends only the last to the model.
ORIGIN = "ctxvet.origin"  # the root of a written session, which every fork of it copies
APPROVAL = "ctxvet.approval"  # opens the entries that carry out an approval
INSERTED = "ctxvet"
_CLAUDE = re.compile("claude|anthropic|opus|sonnet|haiku", re.IGNORECASE)


class Approval(Struct, frozen=True):
    """What ctxvet notes ahead of its edits. Usage that was recorded before it describes another context."""

    version: Literal[1] = 1
    new_session: bool = False  # the calls before it are those of the original
    before_tokens: Count = 0
    prefix: Count = 0  # all that is no message
    sizes: dict[str, list[Count]] = {}  # of the items that stay as they were, by `size_key`


class ApprovalDetails(Struct, frozen=True):
    """In the `details` of a compaction or a copy that an approval made."""

    version: Literal[1] = 1
    lengths: list[Count] = []  # of the texts that a summary joins


class PiUsage(Struct, rename="camel", gc=False):
    """The tokens of one call. `input` leaves out the cached ones, whatever the provider."""

    input: Count | None = 0
    output: Count | None = 0
    cache_read: Count | None = 0
    cache_write: Count | None = 0
    cache_write_1h: Count | None = field(default=0, name="cacheWrite1h")
    cost: Any = None

    def call(self, id: str, model: str, time: str, end: int) -> Call | None:
        read, written = self.cache_read or 0, self.cache_write or 0
        long_lived = min(self.cache_write_1h or 0, written)
        call = Call(id, model, self.input or 0, read, written, self.output or 0, True, time, end, long_lived)
        # pi writes 0 where it knows no price, and an extension may write only the total.
        cost = at(self.cost, "total") or self.cost
        if isinstance(cost, int | float) and 0 < cost < 10**6:
            call = replace(call, recorded_cost=cost)
        return call if call.input or call.recorded_cost else None


class AgentMessage(Struct, rename="camel", gc=False):
    """The fields of every role."""

    role: str = ""
    content: str | list[Any] | None = None
    api: str | None = None
    provider: str | None = None
    model: str | None = None
    usage: PiUsage | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = False
    command: str | None = None
    output: str | None = None
    exit_code: int | None = None
    cancelled: bool | None = False
    truncated: bool | None = False
    full_output_path: str | None = None
    exclude_from_context: bool | None = False
    custom_type: str | None = None
    sections: dict[str, str | None] | None = None
    tools_added: list[Fields] | None = None
    tools_removed: list[Fields] | None = None
    details: Any = None

    def __post_init__(self) -> None:
        check_depth(self.content, self.tools_added, self.details)

    @property
    def is_unfinished(self) -> bool:
        """pi never sends such a reply back."""
        return self.stop_reason in ("error", "aborted")


class Replacement(Struct, gc=False):
    """The content that an edit gives its target."""

    content: str | list[Any] | None = None

    def __post_init__(self) -> None:
        check_depth(self.content)


class Link(Struct, rename="camel", gc=False):
    """An entry's place in the tree and in the file."""

    type: str
    id: str = ""
    parent_id: str | None = None
    first_kept_entry_index: Count | None = None  # format 1
    custom_type: str | None = None
    position: int = field(default=0, name="ctxvet:position")
    length: int = field(default=0, name="ctxvet:length")

    @property
    def key(self) -> str:
        """Format 1 has no ids."""
        return self.id or f"{self.position:08x}"

    @property
    def end(self) -> int:
        return self.position + self.length


class SessionEntry(Link, rename="camel", gc=False):
    """The fields of the header and of every type of entry."""

    timestamp: str = ""
    message: AgentMessage | None = None
    cwd: str | None = None
    parent_session: str | None = None
    branched_from: str | None = None  # format 1
    provider: str | None = None
    model_id: str | None = None
    model: str | None = None
    usage: PiUsage | None = None
    summary: str | None = None
    first_kept_entry_id: str | None = None
    tokens_before: Count | None = 0
    system_message: AgentMessage | None = None
    target_id: str | None = None
    replacement: Replacement | None = None
    content: str | list[Any] | None = None
    name: str | None = None
    data: Any = None
    details: Any = None

    def __post_init__(self) -> None:
        if self.type == "custom_message":
            self.message = AgentMessage("custom", self.content, custom_type=self.custom_type, details=self.details)
        elif self.type != "message":
            self.message = None

    @property
    def role(self) -> str:
        return self.message.role if self.message else ""

    @property
    def selected_model(self) -> tuple[str, str] | None:
        """The provider and model that pi goes on with after this entry, if it says."""
        if self.message and self.role == "assistant" and self.message.model:
            return self.message.provider or "", self.message.model
        return (self.provider or "", self.model_id) if self.model_id else None

    @property
    def call(self) -> Call | None:
        if not (self.message and self.message.usage and self.role == "assistant"):
            return None
        return self.message.usage.call(self.key, self.message.model or "", self.timestamp, self.end)

    def side_calls(self, model: str) -> Iterator[Call]:
        """Yields what was paid for with another context: a summary, a cache refresh, a tool's model or a subagent."""
        if not self.message:
            usages = [(self.usage, self.model or model)]
        elif self.message.usage:
            usages = [(self.message.usage, "")]
        else:
            runs = tables(self.message.details, "results")
            usages = [(_noted(run.get("usage"), PiUsage), string(run, "model")) for run in runs]
        for number, (usage, used) in enumerate(usages):
            if usage and (call := usage.call(f"{self.key}.{number}", used, self.timestamp, self.end)):
                # A tool sums many calls, so the price of one call of that size would be wrong.
                yield replace(call, model="") if self.message and call.recorded_cost else call

    @property
    def origin(self) -> Origin | None:
        return _noted(self.data, Origin) if self.custom_type == ORIGIN else None

    @property
    def approval(self) -> Approval | None:
        return _noted(self.data, Approval) if self.custom_type == APPROVAL else None

    @property
    def stamp(self) -> ApprovalDetails | None:
        details = self.message.details if self.message else self.details
        return (
            _noted(details.get("ctxvet"), ApprovalDetails)
            if isinstance(details, dict) and "ctxvet" in details
            else None
        )

    @property
    def is_boundary(self) -> bool:
        """Whether a new context starts here. An approval's own compaction is part of that approval."""
        return not self.stamp if self.type == "compaction" else self.approval is not None


Placed = TypeVar("Placed", bound=Link)
_DECODERS = {Link: msgspec.json.Decoder(Link).decode, SessionEntry: msgspec.json.Decoder(SessionEntry).decode}


def binds_thinking(selected: tuple[str, str] | None) -> bool:
    """Only Claude signs its thinking together with all that came before it."""
    return bool(selected and _CLAUDE.search(selected[1]))


def on_line(kind: type[Placed], offset: int, line: bytes, damage: dict[int, str] | None = None) -> list[Placed]:
    """Mostly one. What is wrong with the line is noted in `damage`."""
    records, fault = decode_line(_DECODERS[kind], offset, line)
    if fault and damage is not None:
        damage[offset] = fault
    found: list[Any] = []
    for position, length, record in records:
        record.position, record.length = position, length
        found.append(record)
    return found


def between(
    kind: type[Placed], file: LineFile, start: int, end: int, damage: dict[int, str] | None = None
) -> Iterator[Placed]:
    for offset, line in file.forward(start, end):
        yield from on_line(kind, offset, line, damage)


def last_holding(file: LineFile, word: str, end: int, floor: int = 0) -> Iterator[SessionEntry]:
    """The entries with this JSON string in them, the last first."""
    needle = msgspec.json.encode(word)
    while (found := file.rfind(needle, end, floor)) >= 0:
        end = file.line_start(found)
        line = next(file.forward(end, file.end), (end, b""))[1]
        yield from reversed(on_line(SessionEntry, end, line))


def _noted(value: Any, kind: type[Noted]) -> Noted | None:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return None
