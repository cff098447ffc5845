"""Reads the output of the client's `/context` command, as Markdown or as it was drawn in the terminal."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ctxvet.session.items import ItemPart, Layer, Topic
from ctxvet.text import one_line, without_colours
from ctxvet.transcripts.blocks import Message
from ctxvet.transcripts.toolset import mcp_server

from .records import TranscriptRecord

_OPENINGS = ("<local-command-stdout>", "## Context Usage")
_LONGEST = 200_000
_COUNT = r"(\d{1,7}(?:\.\d)?)([kKmM]?)\b"
_SIZE = re.compile(r"(\d{1,4}(?:\.\d)?)([kKmM])\b")
_WINDOW = re.compile(r"(?:Tokens:\*\* [\d.]{1,8}[km]? / |[\d.]{1,8}[km]?/(?=\S{1,8} tokens \())" + _COUNT)
_MODEL = re.compile(r"(?:\*\*Model:\*\* |\s)(claude-[\w.\[\]-]{1,80})")
_CATEGORIES = {
    "System prompt": Layer.SYSTEM,
    "System tools": Layer.TOOLS,
    "MCP tools": Layer.TOOLS,
    "Custom agents": Layer.TOOLS,
    "Memory files": Layer.MEMORY,
    "Skills": Layer.SKILLS,
}
_CATEGORY = re.compile(rf"({'|'.join(_CATEGORIES)})(?:: | \| ){_COUNT}")
_ENTRIES = {
    "MCP tools": re.compile(rf"[|└├] (mcp__[\w-]{{1,200}})(?: \| [^|\n]{{1,99}} \| |[^:\n]{{0,99}}: )~?{_COUNT}"),
    "Memory files": re.compile(
        rf"[|└├] (?:User|Project|Local|Managed|AutoMem)(?: \| | \()([^|\n()]{{1,300}})(?: \| |\): )~?{_COUNT}"
    ),
}
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}


class ContextOutput(Struct, frozen=True):
    """The client's own account of a context."""

    window: int
    model: str
    parts: tuple[ItemPart, ...]  # of the fixed prefix


def context_output(record: TranscriptRecord) -> ContextOutput | None:
    text = record.message.content if isinstance(record.message, Message) else record.content
    if record.type == "assistant" or record.is_sidechain or not (isinstance(text, str) and text.startswith(_OPENINGS)):
        return None
    text = without_colours(text[:_LONGEST])
    shown, model = _WINDOW.search(text, 0, 4000), _MODEL.search(text, 0, 1000)
    exact = (record.context_usage or {}).get("raw_max_tokens")
    window = max(exact, 0) if isinstance(exact, int) else _tokens(*shown.groups()) if shown else 0
    return ContextOutput(window, model[1] if model else "", tuple(_parts(text))) if window else None


def tokens_in(text: str) -> int:
    """Returns the first size that a sentence names, such as 400k."""
    found = _SIZE.search(text)
    return _tokens(*found.groups()) if found else 0


def _parts(text: str) -> Iterator[ItemPart]:
    for category, number, unit in _CATEGORY.findall(text):
        layer, rest = _CATEGORIES[category], _tokens(number, unit)
        topic = Topic.MEMORY_FILE if layer is Layer.MEMORY else Topic.NONE
        listed = _ENTRIES[category].findall(text) if category in _ENTRIES else []
        entries = [ItemPart(layer, one_line(name), _tokens(*size), mcp_server(name), topic) for name, *size in listed]
        named = sum(entry.estimate for entry in entries)
        if named <= rest * 1.1:  # else the list includes tools that are deferred
            yield from entries
            rest -= named
        if rest > named // 20:  # less is rounding
            yield ItemPart(layer, category if category.startswith("MCP") else category.lower(), rest)


def _tokens(number: str, unit: str) -> int:
    return round(float(number) * _UNITS[unit.lower()])
