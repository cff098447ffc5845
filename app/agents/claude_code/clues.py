"""Records that give the window away: `/context` output, the client's notice, an auto-compaction."""

import re

from ctxvet.session.context import WindowClue
from ctxvet.transcripts.blocks import Message
from ctxvet.transcripts.lines import LineFile, decode_line

from .records import Record, decode_record

_SIZE = r"(\d{1,4}(?:\.\d)?)([kKmM])\b"
_CONTEXT_OUTPUT = re.compile(r"(?:<local-command-stdout>|## Context Usage)")
_USED_OF_WINDOW = re.compile(rf"(?:Tokens:\*\* [\d.]+[km]? / {_SIZE}|[\d.]+[km]?/{_SIZE} tokens \()")
_NEEDLE = b"Context Usage"
_LOOK_BACK = 8 * 2**20


def window_clue(record: Record) -> WindowClue | None:
    if (compaction := record.compaction(0)) and compaction.trigger == "auto":
        return WindowClue("an earlier auto-compaction", compacted_at=compaction.before_tokens)
    if record.context_usage and isinstance(window := record.context_usage.get("raw_max_tokens"), int):
        return WindowClue("recorded /context output", max(window, 0))
    text = record.message.content if isinstance(record.message, Message) else record.content
    if record.type == "assistant" or not isinstance(text, str):
        return None
    if record.tag == "auto_compact_window" and (found := re.search(_SIZE, text)):
        return WindowClue("the client's window notice", _tokens(*found.groups()))
    if _CONTEXT_OUTPUT.match(text) and (found := _USED_OF_WINDOW.search(text, 0, 4000)):
        return WindowClue("recorded /context output", _tokens(*filter(None, found.groups())))
    return None


def earlier_clue(file: LineFile, end: int) -> WindowClue | None:
    """`/context` output from not long before the live context starts."""
    floor = max(end - _LOOK_BACK, 0)
    while (found := file.rfind(_NEEDLE, end, floor)) >= 0:
        end, line = file.line_at(found)
        for _, _, record in decode_line(decode_record, end, line)[0]:
            if clue := window_clue(record):
                return clue
    return None


def _tokens(number: str, unit: str) -> int:
    return round(float(number) * (1000 if unit in "kK" else 1_000_000))
