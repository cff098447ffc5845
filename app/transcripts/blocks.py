"""Messages and content blocks of the Anthropic API, which several formats store."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ctxvet.session.context import Call, Count
from ctxvet.session.items import Author, Kind, Layer, Media
from ctxvet.session.marks import heading, inserted_as
from ctxvet.session.tools import Outcome, ToolFacts

from .images import pixel_size
from .lines import check_depth
from .pieces import CLEARED_INPUT, Piece, as_json
from .toolset import Toolset

Tokens = Count | None
_NO_TOOLS = Toolset(roles={})


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = 0


class Usage(Struct, gc=False):
    input_tokens: Tokens = 0
    cache_read_input_tokens: Tokens = 0
    cache_creation_input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_creation: CacheCreation | None = None
    iterations: "list[Usage] | None" = None
    type: str | None = "message"


class Reply(Struct, gc=False):
    """A message less its content."""

    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None

    def call(self, reply_id: str, time: str, end: int) -> Call | None:
        """None where no usage was recorded, or only zeros."""
        if (usage := self.usage) is None:
            return None
        if usage.iterations:
            usage = next((step for step in reversed(usage.iterations) if step.type == "message"), usage)
        written = usage.cache_creation_input_tokens or 0
        call = Call(
            reply_id,
            self.model or "",
            usage.input_tokens or 0,
            usage.cache_read_input_tokens or 0,
            written,
            usage.output_tokens or 0,
            self.stop_reason is not None,
            time,
            end,
            min(usage.cache_creation.ephemeral_1h_input_tokens or 0, written) if usage.cache_creation else 0,
        )
        return call if call.uncached or call.cache_read or written else None


class Message(Reply, gc=False):
    role: str | None = None
    content: str | list[dict[str, Any] | str] | None = None

    def __post_init__(self) -> None:
        check_depth(self.content)


def typed_text(text: str) -> Piece:
    return Piece(Kind.USER, "you", text, words=text.strip())


def message_pieces(
    message: Message, role: str, user_text: Callable[[str], Piece] = typed_text, tools: Toolset = _NO_TOOLS
) -> list[Piece]:
    """`user_text` tells the person's words from whatever else a client sends in their name."""
    content = [message.content] if isinstance(message.content, str) else message.content or []
    pieces = []
    for index, block in enumerate(content):
        if isinstance(block, str) or block.get("type") == "text":
            text = block if isinstance(block, str) else _string(block, "text")
            if role == "assistant":
                piece = Piece(Kind.ASSISTANT, "assistant", text)
            elif inserted := inserted_as(text):
                kind, label, topic = inserted
                name = heading(text)
                piece = Piece(kind, label, text, name, author=Author.CTXVET, topic=topic, name=name)
            else:
                piece = user_text(text)
        else:
            piece = _block_piece(block, tools)
        piece.block = index
        pieces.append(piece)
    return pieces


def _block_piece(block: dict[str, Any], tools: Toolset) -> Piece:
    match block.get("type"):
        case "tool_use":
            return tools.call(_string(block, "name"), _string(block, "id"), block.get("input", {}))
        case "tool_result":
            return _result(block)
        case "thinking" | "redacted_thinking":
            text = _string(block, "thinking")
            return Piece(Kind.THINKING, "thinking", text, title=text or "(hidden)", opaque=True)
        case "image" | "document" if media := _media(block):
            size = pixel_size(media.base64)
            title = f"{media.media_type} {size[0]}×{size[1]}" if size else media.media_type
            return Piece(Kind.IMAGE, block["type"], "", title, media=(media,), opaque=size is None)
        case "compaction":
            return Piece(Kind.SUMMARY, "summary", _string(block, "content"))
    # Server tools and whatever the API adds next.
    return Piece(Kind.REMINDER, _string(block, "type") or "block", as_json(block), opaque=True)


def _result(block: dict[str, Any]) -> Piece:
    content = block.get("content")
    piece = Piece(Kind.TOOL_RESULT, "result", "", tool_use_id=_string(block, "tool_use_id"))
    if block.get("is_error") is True:
        piece.tool = ToolFacts(outcome=Outcome.FAILED)
    texts = []
    for part in content if isinstance(content, list) else [content or ""]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict) and part.get("type") == "text":
            texts.append(_string(part, "text"))
        elif isinstance(part, dict) and (media := _media(part)):
            piece.media += (media,)
            piece.opaque |= part.get("type") != "image"
        else:  # a tool reference, say, which brings the tool's whole definition with it
            texts.append(as_json(part))
            piece.opaque = True
    piece.text = "\n".join(texts)
    if piece.media and len(piece.text) < 500:
        piece.layer = Layer.IMAGES
    return piece


def _media(block: dict[str, Any]) -> Media | None:
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") == "base64":
        return Media(_string(source, "media_type"), _string(source, "data"))
    return None


def _string(block: dict[str, Any], key: str) -> str:
    value = block.get(key)
    return value if isinstance(value, str) else ""


def edited_blocks(content: Any, edits: dict[int, str | None]) -> list[Any] | str:
    """A message's content with blocks replaced by a placeholder, or removed where the edit is None."""
    if not edits:
        return content  # type: ignore[no-any-return]
    blocks = []
    for index, block in enumerate([content] if isinstance(content, str) else content):
        fields = block if isinstance(block, dict) else {}
        kind = fields.get("type")
        if index not in edits:
            blocks.append(block)
        elif (text := edits[index]) is None:
            continue
        elif kind == "tool_result":
            blocks.append(fields | {"content": text})
        elif kind == "tool_use":
            blocks.append(fields | {"input": {CLEARED_INPUT: text}})
        else:
            blocks.append({"type": "text", "text": text})
    return blocks
