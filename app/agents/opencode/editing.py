"""Turns an approved context into OpenCode's messages."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ctxvet.session.items import Kind
from ctxvet.transcripts.fields import Fields, table, tables
from ctxvet.transcripts.pieces import CLEARED_INPUT
from ctxvet.transcripts.transcript import Part

from . import version1
from .attachments import name_of, with_text
from .content import RECENT, pieces, provider_messages
from .fields import PieceSlot, is_version_1, note_of, with_note
from .steps import BLOCKS_PER_MESSAGE, unfolded
from .tools import result_facts
from .transcript import OpenCodeTranscript

Kept = Mapping[int, Part]  # by block

_OF_THE_CALL = ("tokens", "cost", "retry")  # with its old usage, the client would compact at once
_NOT_FINISHED = {"type": "aborted", "message": "This call was still running when the session was copied."}


def messages_for(source: OpenCodeTranscript, parts: Sequence[Part], now: int) -> Iterator[Fields]:
    """Yields the messages, each with a note of its pieces' sizes. Inserted ones have no id."""
    session = source.rows.info()
    written = [part for part in parts if part.item.recorded or part.text is not None]
    for position, of_row in groupby(written, lambda part: part.item.position):
        if position < 0:
            yield from (with_note(_inserted(part, session, now), tokens=[part.tokens]) for part in of_row)
            continue
        stored = unfolded(source.message_at(position))
        for number, of_message in groupby(of_row, lambda part: part.item.block // BLOCKS_PER_MESSAGE):
            kept = {part.item.block % BLOCKS_PER_MESSAGE: part for part in of_message}
            original = stored[number]
            message = version1.edited(original, kept) if "parts" in original else _edited(original, kept, now)
            yield with_note(message, **note_of(original) | {"tokens": [part.tokens for part in kept.values()]})


def _inserted(part: Part, session: Fields, now: int) -> Fields:
    text, is_reply = part.text or "", part.item.kind is Kind.ASSISTANT
    if is_version_1(session):
        return version1.inserted("assistant" if is_reply else "user", text)
    if is_reply:
        model = table(session, "model") or {"id": "ctxvet", "providerID": "ctxvet"}
        reply = {"type": "assistant", "agent": session.get("agent", "build"), "model": model}
        return reply | {"time": {"created": now, "completed": now}, "content": [{"type": "text", "text": text}]}
    # The client shows only the description of a synthetic message.
    return {"type": "synthetic", "time": {"created": now}, "text": text, "description": f"ctxvet {part.item.label}"}


def _edited(message: Fields, kept: Kept, now: int) -> Fields:
    message = {key: value for key, value in message.items() if key not in _OF_THE_CALL}
    text = next(iter(kept.values())).text
    match message["type"]:
        case "assistant":
            return _reply(message, kept, now)
        case "user":
            return _prompt(message, kept)
        case "compaction":
            return _compaction(message, kept)
        case "synthetic" | "system" | "skill":
            return message if text is None else message | {"text": text}
    if text is None and message.get("status") != "running":
        return message
    return _as_text(message, pieces(message)[0].text if text is None else text)


def as_sendable(message: Fields) -> Fields:
    """The plugin knows how messages are sent that hold their own text. Any other becomes one of those."""
    if message["type"] not in ("shell", "location-switched"):
        return message
    return _as_text(message, pieces(message)[0].text) | {"metadata": message["metadata"]}


def _as_text(message: Fields, text: str) -> Fields:
    return {"id": message.get("id"), "type": "synthetic", "time": message.get("time"), "text": text}


def _compaction(message: Fields, kept: Kept) -> Fields:
    if provider_messages(message):
        return message
    tail = kept.get(PieceSlot.RECENT.block())
    recent = "" if tail is None else tail.text or pieces(message)[-1].text
    if PieceSlot.TEXT.block() not in kept:
        return _as_text(message, recent)
    return {key: value for key, value in message.items() if key != RECENT} | {"metadata": {RECENT: recent}}


def _prompt(message: Fields, kept: Kept) -> Fields:
    edited: Fields = message | {"skills": [], "files": []}
    for index, skill in enumerate(tables(message, "skills")):
        if part := kept.get(PieceSlot.SKILL.block(index)):
            edited["skills"].append(skill if part.text is None else skill | {"text": part.text})
    for index, file in enumerate(tables(message, "files")):
        if part := kept.get(PieceSlot.FILE.block(index)):
            edited["files"].append(file if part.text is None else _cleared_file(file, part.text))
    words = kept.get(PieceSlot.TEXT.block())
    if words and words.text is None:
        return edited
    return with_note(edited | {"text": words.text if words else ""}, cleared=True)


def _cleared_file(file: Fields, text: str) -> Fields:
    return with_text({"mime": "text/plain", "source": {"type": "inline"}, "name": name_of(file)}, text)


def _reply(message: Fields, kept: Kept, now: int) -> Fields:
    stored = tables(message, "content")
    content = [
        _content(part, own, kept.get(PieceSlot.RESULT.block(index)))
        for index, part in enumerate(stored)
        if (own := kept.get(PieceSlot.CONTENT.block(index)))
    ]
    has_reasoning = any(part.item.kind is Kind.THINKING for part in kept.values())
    if not has_reasoning and any(part.get("type") == "reasoning" for part in stored):
        content = [_without_item_id(part) for part in content]
    return message | {"content": content, "time": {"completed": now} | table(message, "time")}


def _without_item_id(part: Fields) -> Fields:
    """The provider refuses a known id without the reasoning that led to it."""
    native = {key: value for key, value in table(part, "native").items() if key != "itemId"}
    return {key: value for key, value in part.items() if key != "native"} | ({"native": native} if native else {})


def _content(part: Fields, own: Part, result: Part | None) -> Fields:
    if part["type"] != "tool":
        return part if own.text is None else part | {"text": own.text}
    state = table(part, "state")
    arguments = table(state, "input") if own.text is None else {CLEARED_INPUT: own.text}
    if result is None:
        state = {"status": "error", "error": _NOT_FINISHED}
    elif result.text is not None:
        state = _cleared_result(state, result)
    return part | {"state": state | {"input": arguments}}


def _cleared_result(state: Fields, result: Part) -> Fields:
    """An error would be sent as JSON around the placeholder, so only a note says that the call failed."""
    content = [{"type": "text", "text": result.text}]
    return {"status": "completed", "content": content, "metadata": result_facts(state, result.item)}
