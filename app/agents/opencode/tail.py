"""Messages as one text, which is how OpenCode sends those that a compaction keeps."""

from collections.abc import Iterable

from ctxvet.session.items import Kind, Topic
from ctxvet.transcripts.fields import Fields
from ctxvet.transcripts.pieces import Piece

from .content import pieces

_RESULT_CHARACTERS = 1250
_SPEAKERS = {Kind.USER: "User", Kind.ASSISTANT: "Assistant", Kind.TOOL_RESULT: "Tool result"}


def flattened(messages: Iterable[Fields], is_whole: bool) -> str:
    """Reasoning is left out. Unless it `is_whole`, so are attached files and the end of each long result."""
    texts = []
    for message in messages:
        if is_whole or message.get("type") not in ("compaction", "system"):
            in_order = sorted(pieces(message), key=lambda piece: piece.block if message.get("content") else 0)
            texts.append("\n".join(_line(piece, is_whole) for piece in in_order if piece.kind is not Kind.THINKING))
    return "\n\n".join(filter(None, texts))


def _line(piece: Piece, is_whole: bool) -> str:
    text = piece.text
    if piece.kind is Kind.TOOL_USE:
        return f"[Assistant tool call]: {piece.tool.name}({text})"
    if piece.kind is Kind.IMAGE or (piece.topic is Topic.ATTACHED_FILE and not is_whole):
        return f"[Attached: {piece.title}]"
    if piece.details.content:
        return f"[Tool error]: {piece.details.content}"
    is_output = piece.kind is Kind.TOOL_RESULT or piece.name == "shell"
    if is_output and not is_whole and len(text) > _RESULT_CHARACTERS:
        text = f"{text[:_RESULT_CHARACTERS]}\n[truncated]"
    return f"[{_SPEAKERS.get(piece.kind, 'Synthetic context')}]: {text}"
