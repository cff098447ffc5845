"""What each source and each prompt of one context cost.

A call's price for reading the cache falls on the start of its request, which is what the cache held, and the rest
of its input price on what follows. Its output price falls on its reply. So the parts sum to the calls' prices.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct

from ctxvet.session.context import Call
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.session.tools import Role

from .attribution import apportion
from .entries import Entry, Ledger
from .sources import Source, shares_of


class Spend(Struct, gc=False):
    """Dollars at list prices, and the tokens that were sent for them."""

    read: float = 0  # from the prompt cache
    write: float = 0  # input that was not in the cache, whether or not it was written there
    output: float = 0
    carried_tokens: float = 0  # size times the calls that carried it

    @property
    def cost(self) -> float:
        return self.read + self.write + self.output

    def add(self, other: "Spend", share: float = 1) -> None:
        self.read += other.read * share
        self.write += other.write * share
        self.output += other.output * share
        self.carried_tokens += other.carried_tokens * share


class SentCall(Struct, frozen=True, gc=False):
    """A call, and where its reply stands among a ledger's entries. All before that was its request."""

    call: Call
    start: int
    stop: int


class _Spread:
    """Amounts that lie evenly over ranges of tokens. One sweep sums them all."""

    def __init__(self) -> None:
        self._changes: dict[float, float] = defaultdict(float)

    def add(self, start: float, stop: float, amount: float) -> None:
        density = amount / (stop - start)
        self._changes[start] += density
        self._changes[stop] -= density

    def between(self, edges: Sequence[int]) -> list[float]:
        """Returns the amount between each two neighbouring edges."""
        ahead = sorted(self._changes.items(), reverse=True)
        density, amounts = 0.0, []
        for start, stop in pairwise(edges):
            amount = density * (stop - start)
            while ahead and ahead[-1][0] <= stop:
                point, change = ahead.pop()
                amount += change * (stop - point)
                density = density + change if ahead else 0  # Rounding must leave nothing past the last range.
            amounts.append(max(amount, 0))
        return amounts


def sent_calls(ledger: Ledger) -> list[SentCall]:
    calls = {call.id: call for call in ledger.session.calls}
    spans: dict[str, list[int]] = {}
    for index, entry in enumerate(ledger.entries):
        if (reply := entry.item.reply) in calls:
            spans.setdefault(reply, [index, index])[1] = index + 1
    return [SentCall(calls[reply], start, stop) for reply, (start, stop) in spans.items()]


def spend_by_entry(entries: Sequence[Entry], sent: Sequence[SentCall], prices: Mapping[str, Spend]) -> list[Spend]:
    """`prices` holds what each call cost, by its id. A call that is not among them is left out."""
    edges = [0, *accumulate(entry.tokens for entry in entries)]
    read, write, output, carried = _Spread(), _Spread(), _Spread(), _Spread()
    for one in sent:
        if (price := prices.get(one.call.id)) is None or not edges[-1]:
            continue
        # The ledger may since have taken tokens from these entries, or all of them.
        request_end = edges[one.start] or edges[-1]
        reply = (edges[one.start], edges[one.stop]) if edges[one.stop] > edges[one.start] else (0, request_end)
        cached_end = request_end * one.call.cache_read / max(one.call.input, 1)
        read.add(0, cached_end or request_end, price.read)
        write.add(cached_end if cached_end < request_end else 0, request_end, price.write)
        output.add(*reply, price.output)
        carried.add(0, request_end, price.carried_tokens)
    return list(map(Spend, *(spread.between(edges) for spread in (read, write, output, carried))))


def spend_by_source(ledger: Ledger, spends: Sequence[Spend]) -> dict[Source, Spend]:
    totals: dict[Source, Spend] = defaultdict(Spend)
    for entry, spend in zip(ledger.entries, spends, strict=True):
        for source, tokens in shares_of(entry, ledger.session) if entry.tokens else ():
            totals[source].add(spend, tokens / entry.tokens)
    return dict(totals)


def layers_by_call(entries: Sequence[Entry], sent: Sequence[SentCall]) -> Iterator[tuple[int, ...]]:
    """Yields each call's input by layer, in the order of `Layer`. They sum to what was recorded."""
    sums = dict.fromkeys(Layer, 0)
    counted = 0
    for one in sent:
        for entry in entries[counted : one.start]:
            sums[entry.item.layer] += entry.tokens
        counted = max(counted, one.start)
        sizes = tuple(sums.values())
        yield sizes if sum(sizes) == one.call.input else tuple(apportion(one.call.input, sizes))


class Turn(Struct):
    """One prompt of the person's, and all that followed until the next."""

    prompt: Item | None  # None for work that goes on from before the context began
    tokens: int = 0  # that it added to the context
    calls: list[str] = []
    subagents: list[str] = []  # the ids of the tool calls that may have started one


def turns(entries: Sequence[Entry], sent: Sequence[SentCall]) -> list[Turn]:
    starts = {one.start: one.call.id for one in sent}
    found = [Turn(None)]
    for index, entry in enumerate(entries):
        item = entry.item
        if item.kind is Kind.USER and item.typed:
            found.append(Turn(item))
        turn = found[-1]
        # What stands ahead of the first call and is no prompt was there already, or was put back.
        if turn.prompt or turn.calls or index in starts:
            turn.tokens += 0 if item.standing or item.kind is Kind.PREFIX else entry.tokens
        if index in starts:
            turn.calls.append(starts[index])
        if turn.calls and item.kind is Kind.TOOL_USE and item.tool.role is Role.SUBAGENT:
            turn.subagents.append(item.tool_use_id)
    return found
