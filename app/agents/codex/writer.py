"""Writes a context as a new rollout that Codex resumes. It stands alone, so the original may be deleted."""

import uuid
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxvet.errors import CtxvetError
from ctxvet.ledger.attribution import apportion
from ctxvet.session.context import now
from ctxvet.transcripts.fields import Fields, parse, table
from ctxvet.transcripts.lines import decode_line, dump_line, load_exactly
from ctxvet.transcripts.transcript import Part, Rewrite

from .copying import RunCopy
from .records import RolloutNote, decode
from .rollout import CodexTranscript

_PAGINATED = "paginated"
_OF_THE_ORIGINAL = ("history_base", "forked_from_id", "forked_from_ordinal_exclusive", "subagent_history_start_ordinal")
_THREAD_KEYS = ("thread_id", "threadId", "session_id")
_NO_USAGE = dict.fromkeys(("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens"), 0)


def rollout_lines(rewrite: Rewrite) -> Iterator[bytes]:
    time = now()
    try:
        records = _records(rewrite, time)
        first = next(records)
        is_paginated = first["payload"].get("history_mode") == _PAGINATED
        for ordinal, record in enumerate(chain([first], _title_turn(rewrite, is_paginated), records)):
            line = {"timestamp": time, "ordinal": ordinal} | record | {"ordinal": ordinal}
            if not is_paginated:
                del line["ordinal"]
            yield dump_line(line)
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"a record cannot be copied as it is ({error}); nothing was written") from None


def _records(rewrite: Rewrite, time: str) -> Iterator[Fields]:
    runs = rewrite.runs_of(CodexTranscript)
    for number, (source, parts) in enumerate(runs):
        old_id = source.file.chain.thread.id
        if number == 0:
            standing = _standing_parts(source, parts, rewrite.origin.prefix)
            origin = replace(rewrite.origin, prefix=rewrite.origin.prefix - sum(part.tokens for part in standing))
            thread = _renamed(_thread(source, time), old_id, rewrite.session_id) | {"id": rewrite.session_id}
            note = msgspec.to_builtins(RolloutNote(origin, rewrite.title, _system_prompt_tokens(source, parts)))
            yield {"type": "session_meta", "payload": thread, "ctxvet": note}
            parts = [*standing, *parts]
        for record in RunCopy(source, parts, is_first=number == 0).lines():
            yield record if record["type"] == "response_item" else _renamed(record, old_id, rewrite.session_id)
    yield _size_event(runs[-1][0], sum(part.tokens for _, parts in runs for part in parts))


def _standing_parts(source: CodexTranscript, parts: Sequence[Part], budget: int) -> list[Part]:
    """A checkpoint counts on the client to send its standing context again. Codex sends only what has changed."""
    kept = {part.item.id for part in parts}
    items = [item for item in source.layout.items if item.standing and item.id not in kept]
    sizes = [item.estimate for item in items]
    if sum(sizes) > budget:
        sizes = apportion(budget, sizes)
    return [Part(item, size) for item, size in zip(items, sizes, strict=True)]


def _system_prompt_tokens(source: CodexTranscript, parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(part.tokens for part in parts if part.item in source.layout.stored_prompt)


def _thread(source: CodexTranscript, time: str) -> Fields:
    for offset, line in source.file.forward(source.file.own_start, source.end):
        for position, length, record in decode_line(decode, offset, line)[0]:
            if record.type == "session_meta":
                old = load_exactly(source.file.read(position, length)).get("payload", {})
                thread = {key: value for key, value in old.items() if key not in _OF_THE_ORIGINAL}
                if thread.get("source") == "exec":  # the client's picker hides those
                    thread["source"] = "cli"
                return thread | {"timestamp": time}
    # The file has lost its first line. This is the least that Codex accepts.
    return {"timestamp": time, "cwd": source.layout.cwd, "originator": "ctxvet", "cli_version": "", "source": "cli"}


def _renamed(value: Any, old_id: str | None, new_id: str) -> Any:
    """Codex applies a stored setting only to the thread that it names."""
    if not isinstance(value, dict):
        return value
    return {
        key: new_id if key in _THREAD_KEYS and field == old_id else _renamed(field, old_id, new_id)
        for key, field in value.items()
    }


def _title_turn(rewrite: Rewrite, is_paginated: bool) -> Iterator[Fields]:
    """Codex lists a thread by the first prompt that it displayed. This one is only displayed, never sent."""
    turn = {"turn_id": str(uuid.uuid4())}
    if is_paginated:
        content = [{"type": "text", "text": rewrite.title, "text_elements": []}]
        item = {"type": "UserMessage", "id": str(uuid.uuid4()), "content": content}
        shown = {"type": "item_completed", "thread_id": rewrite.session_id, **turn, "item": item}
    else:
        shown = {"type": "user_message", "message": rewrite.title}
    for event in ({"type": "task_started", **turn}, shown, {"type": "task_complete", **turn}):
        yield {"type": "event_msg", "payload": event}


def _size_event(source: CodexTranscript, tokens: int) -> Fields:
    """Codex goes by the last usage. With the old one it would compact at once."""
    usage = _NO_USAGE | {"total_tokens": tokens}
    last = parse(source.file.line_at(max(source.file.rfind(b'"last_token_usage"', source.end), 0))[1])
    info = {"total_token_usage": usage} | table(last, "payload", "info") | {"last_token_usage": usage}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}
