"""What a record of a rollout adds to the request."""

from msgspec.structs import replace

from ctxvet.session.items import Kind, Layer
from ctxvet.transcripts import toolset
from ctxvet.transcripts.fields import Fields, as_json, string
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.toolset import mcp_server

from .messages import brief, delegation, message_item_pieces, notice, report, system_prompt
from .records import CompactedHistory, RolloutLine, RolloutNote, SessionMeta, history_items, parts_of
from .results import result_piece
from .tools import call_piece

# In a `compacted` record, a piece's block is its item's number times this, plus its part's number.
BLOCKS_PER_ITEM = 2**16
_NEVER_SENT = ("ghost_snapshot", "other")


def record_pieces(record: RolloutLine) -> list[Piece]:
    payload = record.payload
    if isinstance(payload, dict):
        limit = record.metadata.fallback_token_limit_override if record.metadata else None
        return _as_noted(item_pieces(payload, limit), record.note)
    if isinstance(payload, CompactedHistory):
        return _compacted_pieces(payload)
    if isinstance(payload, SessionMeta):
        given = payload.base_instructions
        text = string(given, "text") or string(given)
        return _as_noted([system_prompt(text)], record.note) if text else []
    return []


def item_pieces(item: Fields, limit: int | None = None) -> list[Piece]:
    """`limit` is the size to which Codex cuts a tool's output."""
    kind = string(item, "type")
    if kind == "message":
        return message_item_pieces(item)
    if kind.endswith("_output"):
        piece = result_piece(item, limit)
        return [piece if item.get("call_id") else _context_as_output(piece.text, string(item, "name"))]
    if kind.endswith("_call") and item.get("call_id"):
        return [call_piece(item)]
    return [] if kind in _NEVER_SENT else [_other_piece(kind, item)]


def is_from_model(item: Fields) -> bool:
    kind = string(item, "type")
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def _other_piece(kind: str, item: Fields) -> Piece:
    parts = [*parts_of(item.get("summary")), *parts_of(item.get("content"))]
    text = "\n".join(string(part, "text") for part in parts)
    if kind == "reasoning":
        return Piece(Kind.THINKING, "thinking", text, title=text or "(hidden)", opaque=True)
    if kind in ("compaction", "compaction_summary", "context_compaction"):
        return Piece(Kind.SUMMARY, "summary", "", title="(encrypted by the provider)", opaque=True)
    if kind == "additional_tools":
        return _definitions(item.get("tools"))
    if kind == "agent_message":
        heading = text.partition("\n")[0]
        piece = report(text, string(item, "author"), is_final="FINAL_ANSWER" in heading)
        if "NEW_TASK" in heading:
            piece = brief(text, text.partition("Payload:")[2].strip())
        piece.opaque = any("encrypted_content" in part for part in parts)
        return piece
    # The provider's own tools, whose results the file does not hold, and whatever Codex adds next.
    is_call = kind.endswith("_call")
    text = as_json(item.get("action", {}) if is_call else item)
    name = kind.removesuffix("_call")
    return Piece(Kind.REMINDER, name, text, name=name, opaque=is_call, standing=kind == "configuration_update")


def _definitions(listed: object) -> Piece:
    """Tools stand alone, or in a namespace."""
    shares = []
    for group in parts_of(listed):
        server = mcp_server(string(group, "name"))
        for tool in parts_of(group.get("tools")) or [group]:
            shares.append(toolset.part(Layer.TOOLS, string(tool, "name"), as_json(tool), server))
    return Piece(
        Kind.PREFIX, "tools", as_json(listed), f"{len(shares)} definitions", layer=Layer.TOOLS, parts=tuple(shares)
    )


def _context_as_output(text: str, name: str) -> Piece:
    """Codex passes some context as an output that answers no call."""
    return delegation(text) or replace(notice(text, name), series=name)


def _compacted_pieces(compacted: CompactedHistory) -> list[Piece]:
    pieces = []
    for number, (item, is_summary) in enumerate(history_items(compacted)):
        own = _as_noted(item_pieces(item), RolloutNote(is_summary=is_summary))
        for piece in own:
            piece.block += number * BLOCKS_PER_ITEM
        pieces += own
    return pieces


def _as_noted(pieces: list[Piece], note: RolloutNote | None) -> list[Piece]:
    if note is None:
        return pieces
    if note.is_summary and pieces:
        pieces[-1] = Piece(Kind.SUMMARY, "summary", pieces[-1].text, block=pieces[-1].block)
    for piece, tokens in zip(pieces, note.tokens, strict=False):
        piece.known_size = tokens
        if note.outcome:
            piece.tool = replace(piece.tool, outcome=note.outcome, exit_code=note.exit_code)
    return pieces
