"""The slow, large counters that the estimator imitates."""

from base64 import b64decode
from collections.abc import Callable
from pathlib import Path

import ctok
import tiktoken

from ctxvet.ledger.estimator import Family

from .packages import O200K

# The pattern that tiktoken publishes for o200k_base. Its own loader would go to the network.
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _SUFFIX = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_O200K_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}|\p{{N}}{{1,3}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def reference(family: Family, cache: Path) -> Callable[[str], int]:
    """A counter of bare text: exact for OpenAI, a reconstruction for Claude."""
    if family is Family.OPENAI:
        lines = (O200K.unpacked(cache) / "package/data/o200k_base.tiktoken").read_bytes().splitlines()
        ranks = {b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}
        o200k = tiktoken.Encoding("o200k", pat_str=_O200K_PATTERN, mergeable_ranks=ranks, special_tokens={})
        return lambda text: len(o200k.encode_ordinary(text))
    version = "3.0" if family is Family.CLAUDE_OLD else "4.8"
    # ctok counts a whole message, whose frame absorbs white space at either end. A character
    # that merges with nothing, put on each side, keeps the frame away from the text.
    guard = "\U0001d11e"
    frame = ctok.token_count(guard * 2, version)
    return lambda text: int(ctok.token_count(guard + text + guard, version) - frame)
