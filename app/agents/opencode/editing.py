"""Turns an approved context into OpenCode's messages."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ctxvet.session.items import Kind
from ctxvet.session.marks import inserted_as
from ctxvet.session.tools import Outcome
from ctxvet.transcripts.fields import Fields, table, tables
from ctxvet.transcripts.pieces import CLEARED_INPUT
from ctxvet.transcripts.transcript import Part

from .attachments import name_of, with_text
from .content import RECENT, Slot, pieces, provider_messages
from .fields import NOTE
from .steps import BLOCKS_PER_MESSAGE, unfolded
from .transcript import OpenCodeTranscript

Kept = Mapping[int, Part]  # by block

_OF_THE_CALL = ("tokens", "cost", "retry")  # with its old usage, the client would compact at once
# What a tool notes beside its result may repeat the result. These facts do not.
_RESULT_FACTS = ("status", "exit", "shellID", "sessionID", "sessionId", "name")
_NOT_FINISHED = {"type": "aborted", "message": "This call was still running when the session was copied."}


def messages_for(source: OpenCodeTranscript, parts: Sequence[Part], now: int) -> Iterator[Fields]:
    """Each notes the sizes of its pieces. Inserted ones have no id."""
    written = [part for part in parts if part.item.recorded or part.text is not None]
    for position, of_row in groupby(written, lambda part: part.item.position):
        if position < 0:
            yield from (_noted(_inserted(part.text or "", now), [part.tokens]) for part in of_row)
            continue
        stored = unfolded(source.message_at(position))
        for number, of_message in groupby(of_row, lambda part: part.item.block // BLOCKS_PER_MESSAGE):
            kept = {part.item.block % BLOCKS_PER_MESSAGE: part for part in of_message}
            message = _edited(stored[number], kept, now)
            yield _noted(message, [part.tokens for part in kept.values()])


def _noted(message: Fields, sizes: list[int]) -> Fields:
    note = table(message, "metadata", NOTE) | {"tokens": sizes}
    return message | {"metadata": table(message, "metadata") | {NOTE: note}}


def _inserted(text: str, now: int) -> Fields:
    """The client shows only the description of a synthetic message."""
    label = marked[1] if (marked := inserted_as(text)) else "note"
    return {"type": "synthetic", "time": {"created": now}, "text": text, "description": f"ctxvet {label}"}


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


def _as_text(message: Fields, text: str) -> Fields:
    return {"id": message.get("id"), "type": "synthetic", "time": message.get("time"), "text": text}


def _compaction(message: Fields, kept: Kept) -> Fields:
    if provider_messages(message):
        return message
    tail = kept.get(Slot.RECENT.block())
    recent = "" if tail is None else tail.text or pieces(message)[-1].text
    if Slot.TEXT.block() not in kept:
        return _as_text(message, recent)
    return {key: value for key, value in message.items() if key != RECENT} | {"metadata": {RECENT: recent}}


def _prompt(message: Fields, kept: Kept) -> Fields:
    edited: Fields = message | {"skills": [], "files": []}
    for index, skill in enumerate(tables(message, "skills")):
        if part := kept.get(Slot.SKILL.block(index)):
            edited["skills"].append(skill if part.text is None else skill | {"text": part.text})
    for index, file in enumerate(tables(message, "files")):
        if part := kept.get(Slot.FILE.block(index)):
            edited["files"].append(file if part.text is None else _cleared_file(file, part.text))
    words = kept.get(Slot.TEXT.block())
    if words and words.text is None:
        return edited
    metadata = table(message, "metadata") | {NOTE: {"cleared": True}}
    return edited | {"text": (words and words.text) or "", "metadata": metadata}


def _cleared_file(file: Fields, text: str) -> Fields:
    return with_text({"mime": "text/plain", "source": {"type": "inline"}, "name": name_of(file)}, text)


def _reply(message: Fields, kept: Kept, now: int) -> Fields:
    stored = tables(message, "content")
    content = [
        _content(part, own, kept.get(Slot.RESULT.block(index)))
        for index, part in enumerate(stored)
        if (own := kept.get(Slot.CONTENT.block(index)))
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
    facts = {key: value for key, value in table(state, "metadata").items() if key in _RESULT_FACTS}
    outcome = result.item.tool.outcome
    facts |= {} if outcome is Outcome.OK else {"outcome": outcome.value}
    return {"status": "completed", "content": [{"type": "text", "text": result.text}], "metadata": facts}
