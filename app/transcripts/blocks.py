"""Messages and content blocks of the Anthropic API, which several formats store."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.session.context import REPEATED_ID, Call, Count
from ctxvet.session.items import Author, Kind, Layer, Media, Topic
from ctxvet.session.marks import heading, inserted_as, is_placeholder
from ctxvet.session.tools import CallOutcome, ToolFacts

from .fields import as_json, string
from .lines import check_depth
from .media import pixel_size
from .pieces import CLEARED_INPUT, Piece
from .toolset import Toolset

Tokens = Count | None
_NO_TOOLS = Toolset(roles={})
_OWN_PASSES = ("message", "fallback_message")


class CacheCreation(Struct, gc=False):
    """Cache writes by lifetime."""

    ephemeral_1h_input_tokens: Tokens = 0


class ServerTools(Struct, gc=False):
    """What the API itself ran for a reply."""

    web_search_requests: Tokens = 0


class Usage(Struct, gc=False):
    """The tokens of a reply, or of one of the passes that made it."""

    input_tokens: Tokens = 0
    cache_read_input_tokens: Tokens = 0
    cache_creation_input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_creation: CacheCreation | None = None
    server_tool_use: ServerTools | None = None
    iterations: "list[Usage] | None" = None
    type: str | None = "message"
    model: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    @property
    def is_zero(self) -> bool:
        return not (self.input_tokens or self.cache_read_input_tokens or self.cache_creation_input_tokens)


class Reply(Struct, gc=False):
    """A message less its content."""

    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None
    diagnostics: Any = None

    def call(self, reply_id: str, time: str, end: int) -> Call | None:
        """Returns None where no usage was recorded, or only zeros.

        A copy of a reply has zeros above its old iterations.
        """
        if (usage := self.usage) is None or usage.is_zero:
            return None
        if not usage.iterations:
            return self._call(usage, usage, reply_id, time, end)
        last = next((step for step in reversed(usage.iterations) if step.type in _OWN_PASSES), usage)
        call = self._call(usage if last.is_zero else last, usage, reply_id, time, end)
        if others := [step for step in usage.iterations if step is not last]:
            steps = (replace(self._call(step, usage, reply_id, time, end), web_searches=0) for step in others)
            return replace(call, other_steps=tuple(steps))
        return call

    def _call(self, step: Usage, whole: Usage, reply_id: str, time: str, end: int) -> Call:
        written = step.cache_creation_input_tokens or 0
        lifetimes = step.cache_creation or whole.cache_creation
        return Call(
            id=reply_id,
            model=step.model or self.model or "",
            uncached=step.input_tokens or 0,
            cache_read=step.cache_read_input_tokens or 0,
            cache_write=written,
            output=step.output_tokens or 0,
            final=self.stop_reason is not None,
            time=time,
            end=end,
            long_cache_write=min(lifetimes.ephemeral_1h_input_tokens or 0, written) if lifetimes else 0,
            speed="fast" if whole.speed == "fast" and step.type in _OWN_PASSES else "",
            miss_reason=self._miss_reason() if self.diagnostics else "",
            web_searches=(whole.server_tool_use.web_search_requests or 0) if whole.server_tool_use else 0,
            us_only=whole.inference_geo == "us",
        )

    def _miss_reason(self) -> str:
        match self.diagnostics:
            case {"cache_miss_reason": {"type": str(reason)}}:
                return reason
        return ""


class Message(Reply, gc=False):
    """A message with its content blocks."""

    role: str | None = None
    content: str | list[dict[str, Any] | str] | None = None

    def __post_init__(self) -> None:
        check_depth(self.content)


class ReplyNames(Struct):
    """Names the lines of replies, in the order of the file.

    The lines of one reply share an id. So do two replies from some gateways; but then a user's turn lies between
    them, and their requests differ in size or, where usage is missing, the first had stopped.
    """

    _repeats: dict[str, int] = {}
    _id: str = ""
    _request_id: str = ""
    _input: int = 0
    _answered: bool = False
    _stopped: bool = False

    def note_user_turn(self) -> None:
        self._answered = True

    def name(self, reply_id: str, request_id: str, input_tokens: int, stopped: bool) -> str:
        """`input_tokens` is 0 for a line without usage, and `stopped` says whether it has a stop reason."""
        same_request = bool(request_id) and request_id == self._request_id
        is_another = input_tokens != self._input if self._input else self._stopped
        if reply_id != self._id:
            self._input = 0
        elif self._answered and is_another and not same_request:
            self._repeats[reply_id] = self._repeats.get(reply_id, 0) + 1
            self._input = 0
        self._id, self._request_id, self._answered = reply_id, request_id, False
        self._input, self._stopped = input_tokens or self._input, stopped
        repeats = self._repeats.get(reply_id)
        return f"{reply_id}{REPEATED_ID}{repeats + 1}" if repeats else reply_id


def typed_text(text: str) -> Piece:
    if is_placeholder(text):
        return Piece(Kind.REMINDER, "cleared", text, author=Author.CTXVET)
    return Piece(Kind.USER, "you", text, words=text.strip())


def inserted_piece(text: str) -> Piece | None:
    """Returns the piece for a text that ctxvet put into the context, or None for any other."""
    if not (inserted := inserted_as(text)):
        return None
    kind, label, topic = inserted
    name = heading(text)
    return Piece(kind, label, text, name, author=Author.CTXVET, topic=topic, name=name)


def media_piece(media: Media, label: str) -> Piece:
    size = pixel_size(media.base64)
    title = f"{media.media_type} {size[0]}×{size[1]}" if size else media.media_type
    return Piece(Kind.IMAGE, label, "", title, media=(media,), opaque=size is None)


def message_pieces(
    message: Message, role: str, user_text: Callable[[str], Piece] = typed_text, tools: Toolset = _NO_TOOLS
) -> list[Piece]:
    """`user_text` tells the person's words from whatever else a client sends in their name."""
    content = [message.content] if isinstance(message.content, str) else message.content or []
    pieces = []
    for index, block in enumerate(content):
        if isinstance(block, str) or block.get("type") == "text":
            text = block if isinstance(block, str) else string(block, "text")
            if role == "assistant":
                piece = Piece(Kind.ASSISTANT, "assistant", text)
            else:
                piece = inserted_piece(text) or user_text(text)
        else:
            piece = _block_piece(block, role, tools)
        piece.block = index
        pieces.append(piece)
    return pieces


def _block_piece(block: dict[str, Any], role: str, tools: Toolset) -> Piece:
    match block.get("type"):
        case "tool_use":
            return tools.call(string(block, "name"), string(block, "id"), block.get("input", {}))
        case "tool_result":
            return tool_result_piece(block)
        case "thinking" | "redacted_thinking":
            text = string(block, "thinking")
            return Piece(Kind.THINKING, "thinking", text, title=text or "(hidden)", opaque=True)
        case "image" | "document" if media := _media(block):
            return media_piece(media, block["type"])
        case "compaction":
            return Piece(Kind.SUMMARY, "summary", string(block, "content"))
    # Server tools and whatever the API adds next.
    name = string(block, "type") or "block"
    piece = Piece(Kind.REMINDER, name, as_json(block), name=name, opaque=True)
    if name in ("tool_addition", "tool_removal"):
        piece.topic = Topic.LIVE_STATE
    elif role == "assistant":
        piece.topic, piece.author = Topic.SERVER_TOOL, Author.TOOL
        piece.title = f"{string(block, 'name') or name.replace('_', ' ')} {string(block, 'input', 'query')}"
    return piece


def tool_result_piece(block: dict[str, Any]) -> Piece:
    content = block.get("content")
    piece = Piece(Kind.TOOL_RESULT, "result", "", tool_use_id=string(block, "tool_use_id"))
    if block.get("is_error") is True:
        piece.tool = ToolFacts(outcome=CallOutcome.FAILED)
    texts = []
    for part in content if isinstance(content, list) else [content or ""]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict) and part.get("type") == "text":
            texts.append(string(part, "text"))
        elif isinstance(part, dict) and (media := _media(part)):
            piece.media += (media,)
            piece.opaque |= part.get("type") != "image"
        else:
            texts.append(as_json(part))
            piece.opaque = True
            if isinstance(part, dict) and part.get("type") == "tool_reference":  # it keeps a deferred tool loaded
                piece.topic = Topic.LIVE_STATE
    piece.text = "\n".join(texts)
    if piece.media and len(piece.text) < 500:
        piece.layer = Layer.IMAGES
    return piece


def _media(block: dict[str, Any]) -> Media | None:
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") == "base64":
        return Media(string(source, "media_type"), string(source, "data"))
    return None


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
