"""Says whether a fold pays now, and by how much. The gate, the gauges, the reports and the replay all ask here.

Carrying foldable tokens is a rent that every call pays. A fold is a purchase: the cache is written again, and the
agent fetches some things again. The sum of the two is least where the rent since the last fold equals that price.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from itertools import pairwise
from math import ceil, sqrt

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.ledger.cache import USUAL_RATES, Prices, lifetime
from ctxvet.ledger.entries import Entry, Ledger
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Call, moment, seconds_between
from ctxvet.session.items import Kind, Layer

# After a client's own summary, agents made about five more calls for 8,000 tokens that they had seen before.
_REFETCH_CALLS = 5
_REFETCH_TOKENS = 8_000
_USUAL_PACE = 1_500  # tokens a call
_PACE_WEIGHT = 10  # calls; until it has made more, a context's own pace counts for less than the usual one
_LEAST_FREED = 40_000
_LEAST_SHARE = 0.25  # of what a fold leaves
_QUIET_SHARE = 0.7  # near the best moment the cost is flat, so a quiet one may come this much sooner
_AFTER_A_NO = 2  # times as many tokens must be foldable before a declined offer returns
_MOST_LEFT = 0.4  # of the room between the prefix and the client's trigger
_SUMMARY_LEAVES = 0.8  # at most, of the call before it
_MOST_UNFOLDABLE = 150_000  # tokens of messages, beyond which only a checkpoint helps
_PENNIES = 0.10  # dollars
_FOLD_LEAVES = 20_000  # tokens of recent results and of lines, where no fold has been worked out
_LINE_STEP = 5_000  # a gauge's line would otherwise move with every call
_TOOL_TRAFFIC = (Layer.TOOL_CALLS, Layer.TOOL_RESULTS, Layer.THINKING)

NEVER = 10**9  # a line that no context reaches
PriceList = Callable[[Call], Prices | None]


class Tariff(Struct, frozen=True):
    """What one token of a context costs, in dollars where `priced`."""

    read: float  # on a call that finds it in the cache
    write: float  # on a call that does not
    priced: bool


class Situation(Struct, frozen=True, kw_only=True):
    """All that the decision depends on. Sizes are in tokens."""

    tokens: int
    after: int  # what a fold would leave
    prefix: int  # the system prompt and the tools, which alone stay cached through a fold
    pace: int  # growth a call
    ceiling: int  # the size from which to propose a checkpoint, if a fold will not do
    trigger: int  # the size at which the client compacts
    tariff: Tariff
    cold: bool = False  # the cache has expired, so the next call writes all of it anyway
    quiet: bool = False  # a turn, a commit or a to-do list has just ended
    declined: int = 0  # what the offer that the person last declined would have freed


class Act(StrEnum):
    """What to do now."""

    WAIT = "wait"
    FOLD = "fold"
    CHECKPOINT = "checkpoint"


class Timing(Struct, frozen=True):
    """The decision, with estimates at list prices. Dollars are None where no price is known."""

    act: Act
    line: int  # the size from which a fold pays in mid-turn
    quiet_line: int  # the same at a quiet moment
    cold_line: int  # the same once the cache has expired
    usd_per_call: float | None  # what each later call saves
    usd_now: float | None  # what the next call saves, less what is fetched again; negative on a warm cache
    payback_calls: int | None  # None where a fold frees nothing

    @property
    def is_pennies(self) -> bool:
        """Whether the next call alone saves too little to hold a prompt for."""
        return self.usd_now is not None and self.usd_now < _PENNIES


def weigh(now: Situation) -> Timing:
    """Returns whether to fold now, the sizes from which that pays, and what it would save."""
    read, write = now.tariff.read, now.tariff.write
    freed = max(now.tokens - now.after, 0)
    refetch = _refetch_cost(now.after, now.tariff)
    price = refetch + max(now.after - now.prefix, 0) * (write - read)
    # After n calls the rent comes to read * pace * n * n / 2. This is pace * n where that equals the price.
    due = sqrt(2 * price * now.pace / read)
    line = _line(now, due)
    quiet_line = _line(now, due * _QUIET_SHARE)
    cold_line = min(_line(now, refetch / write), quiet_line)

    threshold, first_call = line, freed * read - price
    if now.quiet:
        threshold = quiet_line
    if now.cold:
        threshold, first_call = cold_line, freed * write - refetch

    act = Act.WAIT
    if now.tokens >= threshold:
        act = Act.FOLD
    elif _needs_checkpoint(now):
        act = Act.CHECKPOINT
    payback = 1 + max(ceil(-first_call / (freed * read)), 0) if freed else None
    if not now.tariff.priced:
        return Timing(act, line, quiet_line, cold_line, None, None, payback)
    return Timing(act, line, quiet_line, cold_line, freed * read, first_call, payback)


def _refetch_cost(after: int, tariff: Tariff) -> float:
    return _REFETCH_CALLS * after * tariff.read + _REFETCH_TOKENS * tariff.write


def _least_freed(now: Situation) -> float:
    """A fold that frees less is not worth the interruption, whatever the prices."""
    floor = min(_LEAST_FREED, now.ceiling // 3)
    return max(floor, now.after * _LEAST_SHARE, 1)


def _line(now: Situation, due: float) -> int:
    if not frees_enough(now.after, now.prefix, now.trigger):
        return NEVER
    least = max(_least_freed(now), now.declined * _AFTER_A_NO)
    return now.after + ceil(max(due, least))


def _needs_checkpoint(now: Situation) -> bool:
    is_large = now.tokens >= now.ceiling or now.after - now.prefix >= _MOST_UNFOLDABLE
    frees_little = now.tokens - now.after < _least_freed(now)
    return is_large and (frees_little or not frees_enough(now.after, now.prefix, now.trigger))


def frees_enough(after: int, prefix: int, trigger: int) -> bool:
    """Whether a fold that leaves so many tokens leaves room to work before the context reaches `trigger`.

    A summary starts again from almost nothing. Folds that leave much more come often, and cost more than it does.
    """
    return after - prefix <= (trigger - prefix) * _MOST_LEFT


def can_stand_in(after: int, ledger: Ledger, thresholds: Thresholds) -> bool:
    """Whether a fold of this context frees enough for a compaction that is wanted now, also below the trigger."""
    return frees_enough(after, prefix_tokens(ledger.layers), min(ledger.total, thresholds.auto_compact))


def tariff(prices: Prices | None, call: Call | None) -> Tariff:
    """Returns what a context's tokens cost on calls like this one. With no price, it works in tokens."""
    rates = prices.at(call.input if call else 0) if prices else USUAL_RATES
    if not rates.input:  # a free model
        prices, rates = None, USUAL_RATES
    write = rates.long_cache_write if call and call.long_cache_write else rates.cache_write
    read = rates.cache_read or rates.input
    return Tariff(read / 1e6, max(write, rates.input) / 1e6, prices is not None)


def pace(calls: int, growth: int) -> int:
    """Returns the growth a call of a context that grew by so much in so many calls."""
    return (max(growth, 0) + _USUAL_PACE * _PACE_WEIGHT) // (calls + _PACE_WEIGHT)


def rough_after(tokens: int, layers: dict[Layer, int]) -> int:
    """Returns about what a fold would leave, without working one out."""
    traffic = sum(layers.get(layer, 0) for layer in _TOOL_TRAFFIC)
    return tokens - max(traffic - _FOLD_LEAVES, 0)


def situation(ledger: Ledger, thresholds: Thresholds, prices: Prices | None, after: int, now: float = 0) -> Situation:
    """Returns the situation of a context that a fold would bring to `after`. With `now` at 0 the cache is warm."""
    calls, last = ledger.session.calls, ledger.session.last_call
    growth = calls[-1].input - calls[0].input if calls else 0
    then = moment(last.time) if last else 0
    return Situation(
        tokens=ledger.total,
        after=after,
        prefix=prefix_tokens(ledger.layers),
        pace=pace(len(calls), growth),
        ceiling=thresholds.soft_limit,
        trigger=thresholds.auto_compact,
        tariff=tariff(prices, last),
        cold=bool(last and then and now - then > lifetime(last)),
        quiet=is_quiet(ledger.entries),
    )


def with_soft_line(thresholds: Thresholds, ledger: Ledger, prices_of: PriceList) -> Thresholds:
    """Returns the thresholds with the soft line where a fold of this context starts to pay, if that is sooner."""
    after = rough_after(ledger.total, ledger.layers)
    if after == ledger.total or not ledger.session.calls:
        return thresholds
    line = weigh(situation(ledger, thresholds, prices_of(ledger.session.calls[-1]), after)).line
    return replace(thresholds, soft=min(ceil(line / _LINE_STEP) * _LINE_STEP, thresholds.soft_limit))


def could_pay(ledger: Ledger, thresholds: Thresholds, prices: Prices | None) -> bool:
    """Whether any call of a context can have been past the line. Most never are, and need no replay."""
    calls = ledger.session.calls
    # No fold leaves less than the first call held.
    best = weigh(situation(ledger, thresholds, prices, calls[0].input))
    has_paused = any(seconds_between(one.time, then.time) > lifetime(one) for one, then in pairwise(calls))
    return ledger.total >= (best.cold_line if has_paused else best.quiet_line)


def prefix_tokens(layers: dict[Layer, int]) -> int:
    return sum(layers.get(layer, 0) for layer in (Layer.SYSTEM, Layer.TOOLS, Layer.PREFIX))


def is_quiet(entries: Sequence[Entry]) -> bool:
    """Whether the last thing that happened was the end of a turn, a commit or a finished to-do list."""
    for entry in reversed(entries):
        item = entry.item
        if item.kind in (Kind.USER, Kind.ASSISTANT):
            return True
        if item.kind in (Kind.TOOL_USE, Kind.TOOL_RESULT):
            return not item.failed and (item.tool.commits or item.tool.completes_all_todos)
    return False


class MadeFold(Struct, frozen=True):
    """A fold that reached a session."""

    time: float
    freed: int


def saved(folds: Sequence[MadeFold], calls: Sequence[Call], prices_of: PriceList, trigger: int) -> list[float]:
    """Returns the dollars that each fold has saved on these calls, as an estimate. Both are given oldest first.

    A fold stops saving at the next summary, and where the client would have compacted the unfolded context.
    """
    savings = [0.0] * len(folds)
    active: list[int] = []
    landed = 0
    previous: Call | None = None
    for call in calls:
        arriving = [index for index in range(landed, len(folds)) if folds[index].time <= moment(call.time)]
        landed += len(arriving)
        was_summarised = bool(previous and not arriving and call.input < previous.input * _SUMMARY_LEAVES)
        if was_summarised or call.input + sum(folds[index].freed for index in active) >= trigger:
            active = []
        active += arriving
        rates = tariff(prices_of(call), call)
        expired = bool(previous and seconds_between(previous.time, call.time) > lifetime(previous))
        previous = call
        if not rates.priced:
            continue
        for index in active:
            savings[index] += folds[index].freed * (rates.write if expired else rates.read)
        if arriving:
            rewritten = 0 if expired else call.input - call.cache_read
            savings[arriving[-1]] -= rewritten * (rates.write - rates.read) + _refetch_cost(call.input, rates)
    return savings
