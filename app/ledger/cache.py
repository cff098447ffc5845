"""Prompt cache misses, their likely causes, and what calls cost at list prices."""

from collections.abc import Container, Sequence

from msgspec import Struct

from ctxvet.session.context import Call, seconds_between
from ctxvet.text import duration

SHORT_LIFETIME, _LONG_LIFETIME = 300, 3600
_NOISE = 2000  # tokens; the last blocks of a request often lie past the last cache breakpoint


class Miss(Struct, frozen=True, gc=False):
    tokens: int  # cached after the call before, and not read by this one
    cause: str


class Rates(Struct, frozen=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    long_cache_write: float


class Prices(Struct, frozen=True):
    tiers: tuple[tuple[int, Rates], ...]  # each applies above that many input tokens

    def at(self, input_tokens: int) -> Rates:
        return next((rates for start, rates in reversed(self.tiers) if input_tokens > start), self.tiers[0][1])

    def cost(self, call: Call) -> float:
        rates = self.at(call.input)
        return (
            call.uncached * rates.input
            + call.output * rates.output
            + call.cache_read * rates.cache_read
            + (call.cache_write - call.long_cache_write) * rates.cache_write
            + call.long_cache_write * rates.long_cache_write
        ) / 1e6


def misses(calls: Sequence[Call], compacted: Container[int] = ()) -> dict[int, Miss]:
    """By index. `compacted` holds the indexes of the calls that follow a compaction."""
    found = {}
    for index in range(1, len(calls)):
        before, call = calls[index - 1], calls[index]
        lost = min(before.cache_read + before.cache_write, call.input) - call.cache_read
        if lost > max(_NOISE, call.input // 20):
            found[index] = Miss(lost, "compaction" if index in compacted else _cause(before, call))
    return found


def lifetime(call: Call) -> int:
    return _LONG_LIFETIME if call.long_cache_write else SHORT_LIFETIME


def _cause(before: Call, call: Call) -> str:
    idle = seconds_between(before.time, call.time)
    if call.model != before.model:
        return "the model changed"
    if idle > lifetime(before):
        return f"expired after {duration(idle)} idle"
    if call.input < before.input:
        return "earlier messages were removed or rewound"
    if call.cache_read == 0:
        return "the tools or the system prompt changed"
    return f"something changed after token {call.cache_read:,}"
