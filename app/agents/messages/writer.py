"""Writes a context as a list of messages that the API accepts."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.transcripts.blocks import edited_blocks
from ctxvet.transcripts.linear import LinearTranscript
from ctxvet.transcripts.lines import load_exactly
from ctxvet.transcripts.transcript import Part, Transcript

from .saved_blocks import is_compaction, restored_content

Fields = dict[str, Any]


class _Message(NamedTuple):
    """A message to be written."""

    fields: Fields
    is_seam: bool  # it was inserted, or what stood before it has gone


def written_messages(runs: Sequence[tuple[Transcript, Sequence[Part]]]) -> list[Fields]:
    """Kept messages are copied with all their fields, less a usage that no longer holds."""
    found = [message for source, parts in runs for message in _messages(cast(LinearTranscript, source), parts)]
    messages: list[Fields] = []
    for message, is_seam in _with_system_in_place(found):
        # Roles keep alternating where they did: at a seam, neighbours of one role are joined.
        if is_seam and messages and messages[-1]["role"] == message["role"]:
            messages[-1] |= message | {"content": [*_blocks(messages[-1]), *_blocks(message)]}
        else:
            messages.append(message)
    _spell_out_unpaired(messages)
    return messages


def _with_system_in_place(messages: list[_Message]) -> Iterator[_Message]:
    """In mid-conversation, the API takes a system message only after a user's turn and before a reply."""
    waiting: list[Fields] = []
    last_role = "system"
    for index, message in enumerate(messages):
        role = message.fields["role"]
        beside_seam = any(neighbour.is_seam for neighbour in messages[index : index + 2])
        if role == "system" and last_role != "system" and (beside_seam or waiting):
            waiting.append(message.fields)
            continue
        if role == "assistant" and last_role == "user":
            yield from (_Message(fields, True) for fields in waiting)
            waiting = []
        yield _Message(message.fields, message.is_seam or bool(waiting))
        last_role = role
    yield from (_Message(fields, True) for fields in waiting)


def _messages(source: LinearTranscript, parts: Sequence[Part]) -> Iterator[_Message]:
    written = [part for part in parts if part.item.length or part.text is not None]
    opening = 0  # where the list's own system prompt ends
    end: int | None = None  # of the message before, unless that was inserted or is left out
    for offset, group in groupby(written, lambda part: part.item.position):
        kept = list(group)
        first = kept[0].item
        if not first.recorded:
            yield from (_Message({"role": "user", "content": part.text}, True) for part in kept)
            end = None
            continue
        message = _load(source, offset, first.length)
        if first.kind is Kind.PREFIX:
            opening = offset + first.length
        if _starts_at_compaction(message, first.block):
            # The API ignores all before that block, but a list must still open as it did.
            yield from (_Message(earlier, False) for earlier in _between(source, opening, offset))
        is_seam = end is None or next(_between(source, end, offset), None) is not None
        message["content"] = _edited_content(message, kept)
        if message["content"]:
            yield _Message(message, is_seam and not _starts_at_compaction(message, first.block))
        end = offset + first.length if message["content"] else None


def _starts_at_compaction(message: Fields, block: int) -> bool:
    return any(map(is_compaction, _blocks(message)[block : block + 1]))


def _edited_content(message: Fields, kept: list[Part]) -> Any:
    if message["role"] == "system":  # it is one item, however many blocks it has
        return kept[0].text or message["content"]
    first = kept[0].item.block
    start = first if _starts_at_compaction(message, first) else 0
    edits: dict[int, str | None] = dict.fromkeys(range(start, len(_blocks(message))))
    for part in kept:
        if part.text is None:
            edits.pop(part.item.block, None)
        else:
            edits[part.item.block] = part.text
    return edited_blocks(message["content"], edits)


def _between(source: LinearTranscript, start: int, end: int) -> Iterator[Fields]:
    for offset, length, _ in source.file.records(source.layout_kind.decode, start, end):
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
