"""Prompt cache misses, their likely causes, and what calls cost at list prices."""

from collections.abc import Container, Sequence
from enum import StrEnum
from operator import add

from msgspec import Struct
from msgspec.structs import astuple

from ctxvet.session.context import Call, seconds_between
from ctxvet.text import duration, one_line

SHORT_LIFETIME, _LONG_LIFETIME = 300, 3600
_NOISE = 2000  # tokens; the last blocks of a request often lie past the last cache breakpoint
_NO_CAUSE = ("", "unavailable", "previous_message_not_found")  # the API could not compare the two requests


class MissKind(StrEnum):
    """What kind of cause a miss had."""

    COMPACTION = "compaction"
    EXPIRED = "expired"
    MODEL = "model_changed"
    PREFIX = "prefix_changed"
    MESSAGES = "messages_changed"
    OTHER = "other"


MISS_CAUSES = {
    MissKind.COMPACTION: "a compaction",
    MissKind.EXPIRED: "the cache expired",
    MissKind.MODEL: "the model changed",
    MissKind.PREFIX: "tools or system prompt changed",
    MissKind.MESSAGES: "earlier messages changed",
    MissKind.OTHER: "no recorded cause",
}
_RECORDED = {
    "model_changed": (MissKind.MODEL, "the model changed"),
    "system_changed": (MissKind.PREFIX, "the system prompt changed"),
    "tools_changed": (MissKind.PREFIX, "the tools changed"),
    "messages_changed": (MissKind.MESSAGES, "earlier messages changed"),
}


class Miss(Struct, frozen=True, gc=False):
    """A call that wrote to the cache again what was there before."""

    tokens: int  # cached after the call before, and not read by this one
    cause: str
    recorded: bool = False  # the API gave the cause; else it is the likely one
    kind: MissKind = MissKind.COMPACTION


class Rates(Struct, frozen=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    long_cache_write: float


USUAL_RATES = Rates(input=1, output=5, cache_read=0.1, cache_write=1.25, long_cache_write=2)  # only the ratios count


class Cost(Struct, frozen=True, gc=False):
    """Dollars, by what they paid for."""

    uncached: float = 0
    cache_read: float = 0
    cache_write: float = 0
    output: float = 0  # web searches included

    @property
    def total(self) -> float:
        return self.uncached + self.cache_read + self.cache_write + self.output

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, astuple(self), astuple(other)))


class Prices(Struct, frozen=True):
    """One model's list prices."""

    tiers: tuple[tuple[int, Rates], ...]  # each applies above that many input tokens
    web_search: float = 0  # dollars for one

    def at(self, input_tokens: int) -> Rates:
        return next((rates for start, rates in reversed(self.tiers) if input_tokens > start), self.tiers[0][1])

    def times(self, factor: float) -> "Prices":
        """Returns these prices with a surcharge on every token."""
        tiers = tuple((start, Rates(*(rate * factor for rate in astuple(rates)))) for start, rates in self.tiers)
        return Prices(tiers, self.web_search)

    def cost(self, call: Call) -> float:
        return self.itemized(call).total

    def itemized(self, call: Call) -> Cost:
        """Leaves out the call's other steps, which may have other prices."""
        rates = self.at(call.input)
        short_cache_write = call.cache_write - call.long_cache_write
        return Cost(
            uncached=call.uncached * rates.input / 1e6,
            cache_read=call.cache_read * rates.cache_read / 1e6,
            cache_write=(short_cache_write * rates.cache_write + call.long_cache_write * rates.long_cache_write) / 1e6,
            output=call.output * rates.output / 1e6 + call.web_searches * self.web_search,
        )


def misses(calls: Sequence[Call], compacted: Container[int] = ()) -> dict[int, Miss]:
    """Returns them by index. `compacted` holds the indexes of the calls that follow a compaction."""
    found = {}
    for index in range(1, len(calls)):
        before, call = calls[index - 1], calls[index]
        lost = min(before.cache_read + before.cache_write, call.input) - call.cache_read
        if lost > max(_NOISE, call.input // 20):
            found[index] = Miss(lost, "compaction") if index in compacted else _miss(lost, before, call)
    return found


def lifetime(call: Call) -> int:
    return _LONG_LIFETIME if call.long_cache_write else SHORT_LIFETIME


def _miss(tokens: int, before: Call, call: Call) -> Miss:
    if call.miss_reason in _NO_CAUSE:
        kind, cause = _likely_cause(before, call)
        return Miss(tokens, cause, kind=kind)
    unknown = one_line(call.miss_reason.replace("_", " "), 60)
    kind, cause = _RECORDED.get(call.miss_reason, (MissKind.OTHER, unknown))
    return Miss(tokens, cause, recorded=True, kind=kind)


def _likely_cause(before: Call, call: Call) -> tuple[MissKind, str]:
    idle = seconds_between(before.time, call.time)
    if call.model != before.model:
        return MissKind.MODEL, "the model changed"
    if idle > lifetime(before):
        return MissKind.EXPIRED, f"expired after {duration(idle)} idle"
    if call.input < before.input:
        return MissKind.MESSAGES, "earlier messages were removed or rewound"
    if call.cache_read == 0:
        return MissKind.PREFIX, "the tools or the system prompt changed"
    return MissKind.OTHER, f"something changed after token {call.cache_read:,}"
