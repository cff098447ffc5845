"""The lines of a session file, typed as far as ctxvet reads them."""

from typing import Any

import msgspec
from msgspec import Struct

from ctxvet.session.context import Compaction, Origin
from ctxvet.transcripts.blocks import Message, Reply, Tokens
from ctxvet.transcripts.lines import check_depth

NO_MODEL = "<synthetic>"  # of a reply that the client made up, such as an error notice


class Preserved(Struct, rename="camel"):
    """The tail that a compaction kept."""

    anchor_uuid: str = ""
    uuids: list[str] = []
    head_uuid: str = ""
    tail_uuid: str = ""


class CompactMetadata(Struct, rename="camel"):
    """What the client notes on a compaction's boundary."""

    trigger: str | None = None
    pre_tokens: Tokens = 0
    duration_ms: float | None = 0
    preserved_messages: Preserved | None = None
    preserved_segment: Preserved | None = None


class LineNote(Struct):
    """What ctxvet adds to a line that it writes."""

    tokens: list[Tokens] = []
    origin: Origin | None = None


class RecordHead(Struct, rename="camel", gc=False):
    """Enough to index calls and compactions."""

    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    is_sidechain: bool | None = False
    timestamp: Any = None
    request_id: str | None = None
    requested_model: str | None = None
    message: Reply | str | None = None
    compact_metadata: CompactMetadata | None = None

    def name(self, offset: int) -> str:
        return self.uuid or f"at-{offset}"

    @property
    def time(self) -> str:
        return self.timestamp if isinstance(self.timestamp, str) else ""

    @property
    def is_message(self) -> bool:
        return self.type in ("user", "assistant")

    def compaction(self, offset: int) -> Compaction | None:
        if self.subtype != "compact_boundary":
            return None
        facts = self.compact_metadata or CompactMetadata()
        seconds = (facts.duration_ms or 0) / 1000
        return Compaction(facts.trigger or "", facts.pre_tokens or 0, offset, self.time, seconds)


class TranscriptRecord(RecordHead, rename="camel", gc=False):
    """A whole line."""

    message: Message | str | None = None
    parent_uuid: str | msgspec.UnsetType | None = msgspec.UNSET
    logical_parent_uuid: str | None = None
    copy_of: str | None = None
    session_id: str | None = None
    cwd: str | None = None
    relocated_cwd: str | None = None
    version: Any = None
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    is_display_only: bool | None = False
    is_api_error_message: bool | None = False
    source_tool_use_id: str | None = msgspec.field(default=None, name="sourceToolUseID")
    origin: Any = None
    prompt_source: Any = None
    permission_decision: Any = None
    tool_denial_kind: Any = None
    tool_call_ended: Any = None
    holds_persons_words: Any = None
    attachment: dict[str, Any] | None = None
    rendered: list[dict[str, Any]] | None = None
    content: Any = None
    tag: Any = None
    operation: Any = None
    reason: Any = None
    leaf_uuid: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    context_usage: dict[str, Any] | None = None
    microcompact_metadata: dict[str, Any] | None = None
    ctxvet: LineNote | None = None

    def __post_init__(self) -> None:
        untyped = self.attachment, self.rendered, self.content, self.operation, self.microcompact_metadata
        if any(untyped) or type(self.version) is not str:
            check_depth(*untyped, self.version)


class SubagentStep(Struct, rename="camel", gc=False):
    """A line of a subagent's thread, as some clients repeat it in the parent's file."""

    agent_id: str
    message: RecordHead
    prompt: str = ""


class SubagentProgress(Struct, gc=False):
    """A `progress` record that holds such a line."""

    data: SubagentStep
    started_by: str = msgspec.field(default="", name="parentToolUseID")


# Not strict: a proxy that writes a count as 3.0 or "3" should not cost a whole message.
decode_record = msgspec.json.Decoder(TranscriptRecord, strict=False).decode
decode_progress = msgspec.json.Decoder(SubagentProgress, strict=False).decode
decode_outline = msgspec.json.Decoder(RecordHead, strict=False).decode
