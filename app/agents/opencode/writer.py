"""Writes a context as the file that `opencode session import` takes."""

import hashlib
import time
from collections.abc import Iterator, Sequence

import msgspec

from ctxvet.errors import CtxvetError
from ctxvet.transcripts.fields import Fields, table
from ctxvet.transcripts.lines import dump_line
from ctxvet.transcripts.transcript import Part, Rewrite

from . import attachments
from .editing import messages_for
from .fields import ADDITIONS, NOTE
from .transcript import OpenCodeTranscript

Runs = Sequence[tuple[OpenCodeTranscript, Sequence[Part]]]

_SETTINGS = ("projectID", "location", "agent", "model", "permissions")
_NO_USAGE = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
_TIME_BITS = 2**48 - 1
_IDS_PER_MILLISECOND = 0x1000


def export_of(rewrite: Rewrite, runs: Runs) -> tuple[str, bytes]:
    """The new session's id, and its file. `runs` are those of `rewrite`, each with its session."""
    now = time.time_ns() // 10**6
    unique = hashlib.sha256(rewrite.session_id.encode()).hexdigest()[:14]
    clock = now * _IDS_PER_MILLISECOND
    # The client's ids sort by time: those of messages forwards, and those of sessions backwards.
    session_id = f"ses_{~clock & _TIME_BITS:012x}{unique}"
    messages = [_without_withheld(message, rewrite) for message in _messages(runs, now)]
    for number, message in enumerate(messages, -len(messages)):
        message["id"] = f"msg_{(clock + number) & _TIME_BITS:012x}{unique}"
    try:
        content = dump_line({"info": _info(rewrite, runs, session_id, now), "messages": messages})
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"a message cannot be copied as it is ({error}); nothing was written") from None
    return session_id, rewrite.without_withheld(content)


def _messages(runs: Runs, now: int) -> Iterator[Fields]:
    for source, parts in runs:
        yield from messages_for(source, parts, now)


def _without_withheld(message: Fields, rewrite: Rewrite) -> Fields:
    def blanked(file: Fields) -> Fields:
        return attachments.with_text(file, rewrite.without_withheld(attachments.text_of(file).encode()).decode())

    return attachments.changed(message, blanked) if rewrite.withheld else message


def _info(rewrite: Rewrite, runs: Runs, session_id: str, now: int) -> Fields:
    """The cost stays with the original, so that `opencode stats` counts it once."""
    old = runs[-1][0].rows.info()
    metadata = {key: value for key, value in table(old, "metadata").items() if key != ADDITIONS}
    return {
        "id": session_id,
        **{key: old[key] for key in _SETTINGS if key in old},
        "title": rewrite.title,
        "time": {"created": now, "updated": now},
        "cost": 0,
        "tokens": _NO_USAGE,
        "metadata": metadata | {NOTE: msgspec.to_builtins(rewrite.origin)},
    }
