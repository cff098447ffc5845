"""Estimates token counts offline: tiktoken on a small vocabulary with a weight per token.

See docs/estimator.md for the method and its accuracy.
"""

import os
import re
import sys
from array import array
from collections.abc import Callable
from enum import StrEnum
from functools import cache, lru_cache
from math import ceil


class Family(StrEnum):
    """Models that share a tokenizer."""

    CLAUDE_OLD = "claude-old"  # up to 4.6
    CLAUDE_NEW = "claude-new"  # 4.7 and later
    OPENAI = "openai"


WEIGHT_UNIT = 256
_SLICE = 8192


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    """The tokenizer family of a model id. An unknown model is taken for a current Claude."""
    name = model.lower()
    if re.search(r"gpt|codex|\bo\d\b", name):
        return Family.OPENAI
    found = re.search(r"(?:claude|opus|sonnet|haiku)-(\d\d?)(?!\d)(?:[-.](\d\d?)(?!\d))?", name)
    if found and (int(found[1]), int(found[2] or 0)) < (4, 7):
        return Family.CLAUDE_OLD
    return Family.CLAUDE_NEW


def estimate(text: str, family: Family) -> int:
    """Estimated tokens of bare text, without the framing of a message."""
    if not text:
        return 0
    encode = _encoder(family)
    weight = sum(r & 0xFFFF for at in range(0, len(text), _SLICE) for r in encode(text[at : at + _SLICE]))
    return max(1, round(weight / WEIGHT_UNIT))


def estimate_image(width: int, height: int, family: Family) -> int:
    """Estimated tokens of an image of this size in pixels."""
    return min(ceil(width / 28) * ceil(height / 28), 1568 if family is Family.CLAUDE_OLD else 4784)


@cache
def _encoder(family: Family) -> Callable[[str], list[int]]:
    import tiktoken

    with open(os.path.join(os.path.dirname(__file__), f"{family}.bin"), "rb") as file:  # noqa: PTH118, PTH120, PTH123
        pattern, _, rest = file.read().partition(b"\n")
    count = int.from_bytes(rest[:4], "little")
    ranks = array("I", rest[4 : 4 + 4 * count])
    if sys.byteorder == "big":
        ranks.byteswap()
    vocabulary = dict(zip(rest[4 + 4 * count :].split(b"\xff"), ranks, strict=True))
    return tiktoken.Encoding(
        family, pat_str=pattern.decode(), mergeable_ranks=vocabulary, special_tokens={}
    ).encode_ordinary
