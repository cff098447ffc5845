"""Writes a context as a list of messages that the API accepts."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.transcripts.blocks import edited_blocks
from ctxvet.transcripts.linear import LinearTranscript
from ctxvet.transcripts.lines import decode_line, load_exactly
from ctxvet.transcripts.transcript import Part, Transcript

from .lines import is_compaction
from .saved_blocks import restored_content

Fields = dict[str, Any]


def written_messages(runs: Sequence[tuple[Transcript, Sequence[Part]]]) -> list[Fields]:
    """Kept messages are copied with all their fields, less a usage that no longer holds."""
    messages: list[Fields] = []
    joins = False
    for source, parts in runs:
        assert isinstance(source, LinearTranscript)
        for message, inserted in _messages(source, parts):
            # Roles keep alternating where they did: inserted text joins the user message beside it.
            if (inserted or joins) and messages and messages[-1]["role"] == message["role"]:
                content = [*_blocks(messages[-1]), *_blocks(message)]
                messages[-1] |= message | {"content": content}
            elif message["content"]:
                messages.append(message)
            joins = inserted or not message["content"]
    _spell_out_unpaired(messages)
    return messages


def _messages(source: LinearTranscript, parts: Sequence[Part]) -> Iterator[tuple[Fields, bool]]:
    """Each with whether ctxvet inserted it."""
    written = [part for part in parts if part.item.length or part.text is not None]
    opening = 0
    for offset, group in groupby(written, lambda part: part.item.position):
        kept = list(group)
        first = kept[0].item
        if not first.recorded:
            yield from (({"role": "user", "content": part.text}, True) for part in kept)
            continue
        message = _load(source, offset, first.length)
        if message["role"] == "system":
            opening = offset + first.length if first.kind is Kind.PREFIX else opening
            yield message | {"content": kept[0].text or message["content"]}, False
            continue
        blocks, start = _blocks(message), 0
        if first.block < len(blocks) and is_compaction(blocks[first.block]):
            # The API ignores all before this block, but a list must still open as it did.
            yield from ((earlier, False) for earlier in _between(source, opening, offset))
            start = first.block
        edits: dict[int, str | None] = dict.fromkeys(range(start, len(blocks)))
        for part in kept:
            if part.text is None:
                edits.pop(part.item.block, None)
            else:
                edits[part.item.block] = part.text
        yield message | {"content": edited_blocks(message["content"], edits)}, False


def _between(source: LinearTranscript, start: int, end: int) -> Iterator[Fields]:
    for at, line in source.file.forward(start, end):
        for offset, length, _ in decode_line(source.layout_kind.decode, at, line)[0]:
            yield _load(source, offset, length)


def _load(source: LinearTranscript, offset: int, length: int) -> Fields:
    try:
        message = load_exactly(source.file.read(offset, length))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict) or "role" not in message:
        raise CtxvetError(f"{source.path} was rewritten while it was being read")
    message.pop("usage", None)
    content = message.get("content") or ""
    message["content"] = restored_content(content) if message["role"] == "assistant" else content
    if isinstance(content, list):
        message["content"] = _blocks(message)
    return message


def _blocks(message: Fields) -> list[Fields]:
    content = message.get("content")
    parts = content if isinstance(content, list) else [content] if content else []
    return [part if isinstance(part, dict) else {"type": "text", "text": str(part)} for part in parts]


def _spell_out_unpaired(messages: list[Fields]) -> None:
    """The API refuses a result without its call, and a call that the next turn leaves unanswered."""
    turns = [list(turn) for _, turn in groupby(messages, lambda message: message["role"] == "assistant")]
    for index, turn in enumerate(turns):
        called = _ids(turns[index - 1], "tool_use", "id") if index else []
        answered = _ids(turns[index + 1], "tool_result", "tool_use_id") if index + 1 < len(turns) else None
        for message in (message for message in turn if isinstance(message["content"], list)):
            blocks = [new for block in message["content"] for new in _paired(block, called, answered)]
            # Results must open their message.
            message["content"] = sorted(blocks, key=lambda block: block.get("type") != "tool_result")


def _ids(turn: list[Fields], kind: str, key: str) -> list[Any]:
    return [block.get(key) for message in turn for block in _blocks(message) if block.get("type") == kind]


def _paired(block: Fields, called: list[Any], answered: list[Any] | None) -> list[Fields]:
    """`answered` is None in the last turn, whose calls are still open."""
    if block.get("type") == "tool_result" and block.get("tool_use_id") not in called:
        return [{"type": "text", "text": "[The result of a tool call]"}, *_blocks(block)]
    if block.get("type") == "tool_use" and answered is not None and block.get("id") not in answered:
        given = json.dumps(block.get("input"), ensure_ascii=False)
        return [{"type": "text", "text": f"[An unanswered call of {block.get('name')}] {given}"}]
    return [block]
