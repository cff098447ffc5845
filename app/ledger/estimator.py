"""Estimates token counts offline: tiktoken on small vocabularies with a weight per token.

docs/estimator.md gives the method and its accuracy; scripts/estimator/ makes the `.bin` files.
"""

import re
import struct
import sys
import unicodedata
from array import array
from collections.abc import Callable
from enum import StrEnum
from functools import cache, lru_cache
from math import ceil
from pathlib import Path

from ctxvet.session.items import Kind


class Family(StrEnum):
    """Models that share a tokenizer."""

    CLAUDE_OLD = "claude-old"  # up to 4.6
    CLAUDE_NEW = "claude-new"  # 4.7 and later
    OPENAI = "openai"


# A token's rank is its merge order in the high 16 bits and its weight in the low 16. So the
# encoder's output already holds the weights, and no Python code runs per token.
WEIGHT_UNIT = 256
_LOW_BYTE, _HIGH_BYTE = (0, 1) if sys.byteorder == "little" else (3, 2)

_SLICE = 8192
# Longer text is sampled. That is beyond any context window, so its exact size decides nothing.
_MAX_SLICES = 512

# Sessions repeat their system prompt, memory files and reads, and a fork repeats all. By hash, so that no text is held.
_counted: dict[int, int] = {}
_WORTH_REMEMBERING, _MOST_REMEMBERED = 100, 2**15  # characters, texts

# First UTF-8 bytes of Greek, Cyrillic, Arabic, Indic, CJK and the rest of the second vocabulary.
_SCRIPT_LEADS = bytes([*range(0xCD, 0xE2), *range(0xE3, 0xEE)])

# Claude 4.7 shares the newer tokenizer but frames a call with 16 more tokens, and a result with 7 more.
_FRAMING = {
    Family.CLAUDE_OLD: {Kind.TOOL_USE: 33, Kind.TOOL_RESULT: 12},
    Family.CLAUDE_NEW: {Kind.TOOL_USE: 23, Kind.TOOL_RESULT: 5},
    Family.OPENAI: {Kind.TOOL_USE: 12, Kind.TOOL_RESULT: 11},
}
_TEXT = {Family.CLAUDE_OLD: 3, Family.CLAUDE_NEW: 2, Family.OPENAI: 6}
_ARGUMENT = {Family.CLAUDE_OLD: 13, Family.CLAUDE_NEW: 17, Family.OPENAI: 0}

# Side of a patch in pixels, longest side, most patches, tokens per patch.
_IMAGE_RULES = {
    Family.CLAUDE_OLD: (28, 1568, 1568, 1.0),
    Family.CLAUDE_NEW: (28, 2576, 4784, 1.0),
    Family.OPENAI: (32, 2048, 2500, 1.2),
}


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    """Returns the tokenizer family of a model id. An unknown model is taken for a current Claude."""
    name = model.lower()
    # One or two digits each, so that the date in claude-sonnet-4-20250514 is not a minor version.
    version = re.search(r"(?:claude|opus|sonnet|haiku|instant)[-_ ]?v?(\d\d?)(?!\d)(?:[-._](\d\d?)(?![\dkm]))?", name)
    if version:
        return Family.CLAUDE_OLD if (int(version[1]), int(version[2] or 0)) < (4, 7) else Family.CLAUDE_NEW
    if "claude" not in name and re.search(r"gpt|codex|\bo\d\b", name):
        return Family.OPENAI
    return Family.CLAUDE_NEW


def estimate(text: str, family: Family) -> int:
    """Estimates the tokens of bare text, without the framing of a message."""
    if len(text) < _WORTH_REMEMBERING:
        return _count(text, family) if text else 0
    key = hash((text, family))
    if (tokens := _counted.get(key)) is None:
        if len(_counted) >= _MOST_REMEMBERED:
            _counted.clear()
        tokens = _counted[key] = _count(text, family)
    return tokens


def _count(text: str, family: Family) -> int:
    size = len(text)
    if size <= _SLICE:
        weight = _weigh(text, family)
    else:
        starts = range(0, size, max(_SLICE, ceil(size / _MAX_SLICES)))
        weight = sum(_weigh(text[start : start + _SLICE], family) for start in starts)
        weight = weight * size // sum(min(_SLICE, size - start) for start in starts)
    return (weight + WEIGHT_UNIT // 2) // WEIGHT_UNIT or 1


def estimate_image(width: int, height: int, family: Family) -> int:
    """Estimates the tokens of an image of this many pixels, once the provider has shrunk it to fit."""
    if width <= 0 or height <= 0:
        return 0
    patch, longest, most, rate = _IMAGE_RULES[family]
    long, short = max(width, height), min(width, height)
    side = min(long, longest)
    while (patches := ceil(side / patch) * ceil(max(1, round(short * side / long)) / patch)) > most:
        side -= 1
    return ceil(patches * rate)


def framing(kind: Kind, family: Family, arguments: int = 0) -> int:
    """Returns the tokens that the API wraps around a block, as fitted from recorded usage."""
    return _FRAMING[family].get(kind, _TEXT[family]) + arguments * _ARGUMENT[family]


def _weigh(text: str, family: Family) -> int:
    if text.isascii():
        return _vocabulary(family)(text)
    if family is not Family.OPENAI:
        text = unicodedata.normalize("NFC", text)  # as Claude does
    try:
        raw = text.encode()
    except UnicodeEncodeError:  # a lone surrogate
        raw = text.encode(errors="replace")
        text = raw.decode()
    weight = _vocabulary(family)(text)
    # Each vocabulary skips the other's characters, so most sessions never load the second.
    if len(raw.translate(None, _SCRIPT_LEADS)) < len(raw):
        weight += _vocabulary(f"{family}-scripts")(text)
    return weight


@cache
def _vocabulary(name: str) -> Callable[[str], int]:
    """Loads a file of: the pattern, a newline, a count, the ranks, and the tokens joined by 0xFF."""
    from tiktoken import Encoding  # many runs count nothing

    with Path(__file__).with_name(f"{name}.bin").open("rb") as file:
        pattern = file.readline()[:-1].decode()
        (count,) = struct.unpack("<I", file.read(4))
        ranks = struct.unpack(f"<{count}I", file.read(4 * count))
        tokens = file.read().split(b"\xff")
    encoding = Encoding(name, pat_str=pattern, mergeable_ranks=dict(zip(tokens, ranks, strict=True)), special_tokens={})

    def weigh(text: str) -> int:
        found = array("I", encoding.encode_ordinary(text)).tobytes()  # bytes are summed faster than wider numbers
        return sum(found[_LOW_BYTE::4]) + 256 * sum(found[_HIGH_BYTE::4])

    return weigh
