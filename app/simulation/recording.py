"""A session's whole history as a stream of additions, with its recorded compactions undone."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.risks import repeats, subject
from ctxvet.ledger.attribution import apportion
from ctxvet.ledger.cache import lifetime, misses
from ctxvet.ledger.entries import Basis, Entry, Ledger
from ctxvet.session.context import Call, History, seconds_between
from ctxvet.session.items import Item, Kind


class Step(Struct, frozen=True, gc=False):
    """What arrived between two requests, and the call that followed."""

    number: int  # calls before this one, counted over the whole history
    added: tuple[Entry, ...]
    call: Call | None  # None for the request that would come next
    output: int = 0
    idle: float = 0  # seconds since the call before
    # What happened to the cache whatever the policy: it held at most so much, or lost so much of its end.
    cache_held: int | None = None
    cache_lost: int = 0
    refetched: tuple[Item, ...] = ()  # earlier results that the reply in `added` fetched again
    dropped: tuple[tuple[str, int], ...] = ()  # tokens that the client itself left out from here on, by item


class RecordedCompaction(Struct, frozen=True):
    """A recorded compaction, and the context that it left."""

    number: int
    trigger: str
    summary_tokens: int
    after_tokens: int
    last_round: int  # of those before it


class Recording(Struct, frozen=True):
    """What every policy is replayed on."""

    steps: tuple[Step, ...]
    landings: tuple[RecordedCompaction, ...]
    missing: int  # tokens of messages from before the file starts

    @property
    def calls(self) -> int:
        return len(self.steps) - 1

    def landings_near(self, number: int, reach: int) -> tuple[RecordedCompaction, ...]:
        return self.landings[self._landed_by(number - reach - 1) : self._landed_by(number + reach)]

    def last_compacted_round(self, number: int) -> int:
        """The last round before the latest compaction that was recorded by this call."""
        count = self._landed_by(number)
        return self.landings[count - 1].last_round if count else 0

    def _landed_by(self, number: int) -> int:
        return bisect_right(self.landings, number, key=lambda landing: landing.number)

    def items(self) -> Iterator[Item]:
        return (entry.item for step in self.steps for entry in step.added)


def record(ledgers: Sequence[Ledger], history: History) -> Recording:
    """`ledgers` holds each context as it ended, oldest first."""
    stream = _Stream(history)
    for ledger in ledgers:
        stream.take(ledger)
    stream.close(None)
    missing = sum(entry.tokens for entry in ledgers[0].entries if entry.item.id == "missing")
    return Recording(tuple(stream.steps), tuple(stream.landings), missing)


class _Stream:
    """Turns ledgers into steps, one context after the other."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.numbers = {call.id: number for number, call in enumerate(history.calls)}
        self.compacted = {found.position: number for number, found in history.compactions}
        self.after_compaction = set(self.compacted.values())
        self.misses = misses(history.calls)
        self.steps: list[Step] = []
        self.landings: list[RecordedCompaction] = []
        self.pending: list[Entry] = []
        self.prefix = self.round = 0
        self.reply = ""
        self.called: set[str] = set()
        self.said: set[int] = set()
        self.open_calls: dict[str, Item] = {}
        self.fetches: dict[object, list[tuple[Item, Item]]] = defaultdict(list)  # calls with their results
        self.refetched: list[Item] = []
        self.lent: list[tuple[str, int]] = []  # tokens that items hold for now, beyond their last size

    def take(self, ledger: Ledger) -> None:
        session, entries = ledger.session, ledger.entries
        calls = {call.id: call for call in session.calls if call.id not in self.called}
        if not self.history.calls:  # a format without usage: each reply was a call all the same
            calls = {
                item.reply: Call(item.reply, session.model, 0, 0, 0, 0, False, item.time)
                for item in session.items
                if item.reply and item.reply not in self.called
            }
        first = next((i for i, entry in enumerate(entries) if entry.item.reply in calls), len(entries))
        opening = entries[:first]
        if session.compaction and (self.steps or self.pending):
            number = self.compacted.get(session.compaction.position, len(self.steps))
            summary = sum(entry.tokens for entry in opening if entry.item.kind is Kind.SUMMARY)
            after = sum(entry.tokens for entry in opening)
            self.landings.append(RecordedCompaction(number, session.compaction.trigger, summary, after, self.round))
            # The rest is the compaction's own work, or a tail that the stream has had already.
            opening = tuple(entry for entry in opening if self._is_new_prompt(entry.item))
        else:
            self.prefix = sum(e.tokens for e in opening if e.item.kind is Kind.PREFIX or e.item.standing)
        for entry in opening:
            self._add(entry)
        outputs = dict.fromkeys(calls, 0)
        for entry in entries[first:]:
            if entry.item.reply in outputs:
                outputs[entry.item.reply] += entry.tokens
        booked, self.lent = sum(entry.tokens for entry in entries[:first]), []
        for entry in entries[first:]:
            if call := calls.pop(entry.item.reply, None):
                dropped = self._as_sent(call.input - booked) if call.input else ()
                self.close(call, call.output if call.final else outputs[call.id], dropped)
            self._add(entry)
            booked += entry.tokens

    def _as_sent(self, surplus: int) -> tuple[tuple[str, int], ...]:
        """A ledger shows items as they ended, and some clients drop old thinking on the way.

        `surplus` is what this call sent beyond those last sizes. New items get it back until it leaves.
        """
        surplus -= sum(tokens for _, tokens in self.lent)
        shrunk = [index for index, entry in enumerate(self.pending) if entry.basis is Basis.SHRUNK]
        if surplus > 0 and shrunk:
            shares = apportion(surplus, [self.pending[index].item.estimate for index in shrunk])
            for index, share in zip(shrunk, shares, strict=True):
                entry = self.pending[index]
                self.pending[index] = replace(entry, tokens=entry.tokens + share)
                self.lent.append((entry.item.id, share))
        dropped = []
        while surplus < 0 and self.lent:
            id, tokens = self.lent.pop()
            dropped.append((id, min(tokens, -surplus)))
            if (surplus := surplus + tokens) > 0:
                self.lent.append((id, surplus))
        return tuple(dropped)

    def _is_new_prompt(self, item: Item) -> bool:
        return item.kind in (Kind.USER, Kind.IMAGE) and item.checksum not in self.said

    def _add(self, entry: Entry) -> None:
        item = entry.item
        if item.reply and item.reply != self.reply:
            self.reply, self.round = item.reply, self.round + 1
        self.pending.append(Entry(item, entry.tokens, entry.basis, self.round))
        if item.kind in (Kind.USER, Kind.IMAGE):
            self.said.add(item.checksum)
        elif item.kind is Kind.TOOL_USE:
            self.open_calls[item.tool_use_id] = item
            fetches = self.fetches[subject(item)]
            self.refetched += [result for call, result in fetches if repeats(item, call)]
            fetches[:] = [(call, result) for call, result in fetches if not repeats(item, call)]
        elif item.kind is Kind.TOOL_RESULT and (call := self.open_calls.pop(item.tool_use_id, None)):
            self.fetches[subject(call)].append((call, item))

    def close(self, call: Call | None, output: int = 0, dropped: tuple[tuple[str, int], ...] = ()) -> None:
        previous = self.steps[-1] if self.steps else None
        following = previous.number + 1 if previous else 0
        number = self.numbers.get(call.id, following) if call else max(len(self.history.calls), following)
        before = previous.call if previous else None
        idle = seconds_between(before.time, call.time) if before and call else 0
        held, lost = self._cache(number, before, call, idle) if call else (None, 0)
        added, again = tuple(self.pending), tuple(self.refetched)
        self.steps.append(Step(number, added, call, output, idle, held, lost, again, dropped))
        self.pending, self.refetched = [], []
        self.called.add(call.id if call else "")

    def _cache(self, number: int, before: Call | None, call: Call, idle: float) -> tuple[int | None, int]:
        if before is None:
            return call.cache_read, 0
        if number in self.after_compaction or not call.input:  # the recorded usage says nothing here
            return 0 if idle > lifetime(before) or call.model != before.model else None, 0
        if miss := self.misses.get(number):
            return (call.cache_read, 0) if call.cache_read <= self.prefix else (None, miss.tokens)
        return None, 0
