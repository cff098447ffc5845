"""Books recorded usage to items.

The growth between two calls measures what was added between them. Estimates only split such a
step, and size what came after the last call.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec.structs import replace

from ctxvet.session.context import Call, Session, Unrecorded
from ctxvet.session.items import Item, Kind, unrecorded

from .entries import Basis, Entry, Ledger, Settled, by_layer

# A step this far from its estimate holds something else than estimator error.
_TOLERANCE = 0.25
_SLACK = 60
_LEAST_SHARE = 0.25  # growth below this share of the new text's estimate does not measure that text
_FRAMING_ERROR = 25  # per block; most of all for the results of parallel calls
_SMALLEST_CLEARING = 1000
_ENTRIES_PER_UNSETTLED_STEP = 2000  # settling copies the whole ledger, so a long one does it seldom
_PREFIX_ID = "prefix"
# Stands in for the prefix of a file that starts mid-conversation, where nothing measures it.
_USUAL_PREFIX = 20_000
_IMPOSSIBLE_PREFIX = 140_000  # it would leave most agents no room to work in


def account(session: Session, earlier: Ledger | None = None) -> Ledger:
    """Returns the ledger. Given the `earlier` one of a growing session, it books only the new steps."""
    settled = earlier.settled if earlier else Settled()
    if (
        session.partial
        or settled.premises != _premises(session, settled.calls)
        or session.items[: len(settled.items)] != settled.items
    ):
        settled = Settled()
    return _Books(session, settled).close()


def request_ledger(session: Session, call_id: str) -> Ledger:
    """Returns what one of the session's calls sent. It sums to that call's recorded input."""
    count = next((i + 1 for i, call in enumerate(session.calls) if call.id == call_id), len(session.calls))
    stop = next((i for i, item in enumerate(session.items) if item.reply == call_id), len(session.items))
    past = replace(session, items=session.items[: stop + 1], calls=session.calls[:count])
    entries = account(past).entries
    entries = entries[: next((i for i, entry in enumerate(entries) if entry.item.reply == call_id), None)]
    layers = by_layer(entries)
    return Ledger(replace(past, items=past.items[:stop]), entries, layers, sum(layers.values()), bool(past.calls))


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Returns whole shares in proportion to `weights` that sum to exactly `total`."""
    if len(weights) == 1:
        return [total]
    if not any(weights):
        weights = [1] * len(weights)
    running = list(accumulate(weights))
    edges = [0, *(int(total * part // running[-1]) for part in running[:-1]), total]
    return [stop - start for start, stop in pairwise(edges)] if weights else []


class _Books:
    """One pass over a context, from where the last pass settled."""

    def __init__(self, session: Session, settled: Settled) -> None:
        self.session, self.settled = session, settled
        self.entries = list(settled.entries)
        self.round = self.entries[-1].round if self.entries else 0
        self.reply = ""
        self.total = settled.total
        self.overbooked = 0
        self.transient: list[int] = []  # indexes of entries that can leave the context, as are `cleared`
        self.cleared: list[int] = []
        self.searched = 0
        self.reused = len(self.entries)
        self.stops: list[tuple[int, int, int, int]] = []  # where booking could resume: see Settled

    def close(self) -> Ledger:
        session, settled = self.session, self.settled
        items = session.items
        calls = {call.id: call for call in session.calls[settled.calls :]}
        start, previous, count = len(settled.items), None, settled.calls
        for index in range(start, len(items)):
            if (call := calls.pop(items[index].reply, None)) is None:
                continue
            if previous:
                self._step(previous, items[start:index], call)
            elif not settled.items:
                self._opening(items[:index], call)
            start, previous, self.total = index, call, call.input
            if not self.overbooked:
                self.stops.append((index, len(self.entries), count, call.input))
            count += 1
        if self.overbooked:
            self._scale_down()
        return self._ledger(self._ending(previous, items[start:]))

    def _ledger(self, measured: bool) -> Ledger:
        entries, settled = tuple(self.entries), self.settled
        if self.reused < len(settled.entries) or self.overbooked or self.session.partial:
            settled = Settled()
        # The last reply may still grow, and a slow stream may add to the one before.
        is_due = len(self.stops) > 2 + len(settled.entries) // _ENTRIES_PER_UNSETTLED_STEP
        if is_due and not self.overbooked and not self.session.partial:
            items, booked, calls, total = self.stops[-2]
            layers = by_layer(entries[len(settled.entries) : booked], settled.layers)
            premises = _premises(self.session, calls)
            settled = Settled(self.session.items[:items], entries[:booked], layers, calls, total, premises)
        layers = by_layer(entries[len(settled.entries) :], settled.layers)
        return Ledger(self.session, entries, layers, sum(layers.values()), measured, settled)

    def _book(self, item: Item, tokens: int, basis: Basis) -> None:
        if item.reply and item.reply != self.reply:
            self.reply = item.reply
            self.round += 1
        self.entries.append(Entry(item, tokens, basis, self.round))

    def _book_estimates(self, items: Sequence[Item], basis: Basis) -> None:
        for item in items:
            self._book(item, item.estimate, basis)

    def _opening(self, items: Sequence[Item], call: Call) -> None:
        """The first call measures the fixed prefix together with the first messages."""
        rest = call.input - sum(item.estimate for item in items)
        if rest <= 0 and items:
            self._split(items, call.input, Basis.GROWTH, trusted=False)
            return
        self._book_unrecorded(items, rest)
        self._book_estimates(items, Basis.SHARE)

    def _book_unrecorded(self, items: Sequence[Item], rest: int) -> None:
        """`rest` is the fixed prefix, and whatever else the first call held that the file does not."""
        session, hint = self.session, self.session.prefix_hint
        forked = session.unrecorded is Unrecorded.PARENT_CONTEXT
        restored = session.unrecorded is Unrecorded.RESTORED_FILES
        if session.partial:
            self._book(_unexplained("unread", "earlier messages, still being read"), rest, Basis.REMAINDER)
        elif rest > (_USUAL_PREFIX if forked else 2 * _USUAL_PREFIX if session.headless else _IMPOSSIBLE_PREFIX):
            self._book(_prefix(session, items), _USUAL_PREFIX, Basis.ESTIMATE)
            title = "inherited from the parent session" if forked else "earlier messages that this file does not hold"
            self._book(_unexplained("missing", title), rest - _USUAL_PREFIX, Basis.REMAINDER)
        elif 0 < hint < rest * (1 if restored else 1 - _TOLERANCE):
            self._book(_prefix(session, items), hint, Basis.CARRIED)
            title = "restored after the compaction, but not in the transcript"
            self._book(_unexplained("restored", title), rest - hint, Basis.REMAINDER)
        else:
            self._book(_prefix(session, items), rest, Basis.REMAINDER)

    def _step(self, previous: Call, items: Sequence[Item], call: Call) -> None:
        reply, added = _reply_and_rest(previous, items)
        growth = call.input - self.total
        output = _output(previous, reply)
        expected = output + sum(item.estimate for item in added)
        # Reading the whole of the last request from the cache proves that nothing left it.
        cached = previous.cache_read + previous.cache_write
        fell_short = growth < expected * (1 - _TOLERANCE) - _SLACK and not 0 < cached <= call.cache_read
        steady = call.model == previous.model and call.cache_read >= cached
        visible = sum(item.estimate for item in added if not item.opaque)
        impossible = growth < visible * _LEAST_SHARE - _SLACK
        if growth < 0 or impossible or (fell_short and self._can_evict()):
            self._book_reply(previous, reply)
            self._book_estimates(added, Basis.ESTIMATE)
            self._evict(expected - growth)
        elif previous.final and added and growth > output:
            self._book_reply(previous, reply)
            self._split(added, growth - output, Basis.GROWTH, steady)
        else:
            self._split(items, growth, Basis.GROWTH, steady and not previous.final)

    def _book_reply(self, call: Call, reply: Sequence[Item]) -> None:
        if call.final:
            self._split(reply, call.output, Basis.OUTPUT)
        else:
            self._split(reply, _output(call, reply), Basis.ESTIMATE)

    def _ending(self, last: Call | None, items: Sequence[Item]) -> bool:
        """Books what no later call has measured, and returns whether the total is still a measurement."""
        if last is None:
            # A noted prefix leaves out what is recorded; one measured at the start of the file includes it.
            recorded = (item for item in items if item.kind is Kind.PREFIX and not self.session.origin)
            known = sum(item.estimate for item in recorded)
            if self.session.prefix_hint > known:
                self._book(_prefix(self.session, items), self.session.prefix_hint - known, Basis.CARRIED)
            if (origin := self.session.origin) and origin.unexplained and not self.session.earlier_call:
                carried = _unexplained("carried", "unexplained in the session that this one was made from")
                self._book(carried, origin.unexplained, Basis.CARRIED)
            self._book_estimates(items, Basis.ESTIMATE)
            return not self.entries
        reply, added = _reply_and_rest(last, items)
        self._book_reply(last, reply)
        self._book_estimates(added, Basis.ESTIMATE)
        return last.final and not added

    def _split(self, items: Sequence[Item], tokens: int, whole: Basis, trusted: bool = True) -> None:
        """Shares out `tokens`. What estimates cannot explain goes to opaque items, or gets its own."""
        estimates = [item.estimate for item in items]
        excess = tokens - sum(estimates)
        share = Basis.ESTIMATE if whole is Basis.ESTIMATE else Basis.SHARE
        doubtful = [item.opaque * (1 if excess > 0 else item.estimate) for item in items]
        room = sum(estimates) * _TOLERANCE
        if len(items) > 1 and any(doubtful) and sum(doubtful) + excess >= 0:
            for item, part in zip(items, apportion(excess, doubtful), strict=True):
                self._book(item, item.estimate + part, Basis.REMAINDER if item.opaque else share)
        elif excess > room + _SLACK + _FRAMING_ERROR * (len(items) - 1) and not any(doubtful):
            self._book_estimates(items, share)
            self._book(_leftover(items[-1], whole), excess, Basis.REMAINDER)
        else:
            # A lone item is measured only if nothing suggests that the step held, or lost, something else.
            fits = abs(excess) <= room + _FRAMING_ERROR or (excess > 0 and any(doubtful))
            for item, part in zip(items, apportion(tokens, estimates), strict=True):
                self._book(item, part, whole if len(items) == 1 and trusted and fits else share)

    def _can_evict(self) -> bool:
        """Thinking, unrecorded reminders and results that the client cleared can leave a context."""
        for index in range(self.searched, len(self.entries)):
            item = self.entries[index].item
            if not self.entries[index].tokens:
                continue
            if item.kind in (Kind.THINKING, Kind.UNEXPLAINED):
                self.transient.append(index)
            elif item.kind is Kind.TOOL_RESULT and item.tool_use_id in self.session.evicted:
                self.cleared.append(index)
        self.searched = len(self.entries)
        return bool(self.transient or self.cleared)

    def _evict(self, tokens: int) -> None:
        self._can_evict()
        self.stops.clear()
        order = (self.transient, self.cleared)
        for indexes in order if tokens < _SMALLEST_CLEARING else reversed(order):
            while tokens and indexes:
                tokens -= self._take(indexes[-1], tokens)
                if not self.entries[indexes[-1]].tokens:
                    indexes.pop()
        if not tokens:
            return
        # The prefix is a remainder anyway, and does change when the client restarts.
        if self.entries[0].item.id == _PREFIX_ID and tokens <= self.entries[0].tokens // 2:
            self._take(0, tokens)
        else:
            self.overbooked += tokens

    def _take(self, index: int, most: int) -> int:
        entry = self.entries[index]
        taken = min(most, entry.tokens)
        self.entries[index] = replace(entry, tokens=entry.tokens - taken, basis=Basis.SHRUNK)
        self.reused = min(self.reused, index)
        return taken

    def _scale_down(self) -> None:
        """The usage fell and nothing says what left, so all that came before gives its share."""
        sizes = [entry.tokens for entry in self.entries]
        for index, part in enumerate(apportion(sum(sizes) - self.overbooked, sizes)):
            if part != sizes[index]:
                self.entries[index] = replace(self.entries[index], tokens=part, basis=Basis.SHRUNK)


def _premises(session: Session, calls: int) -> tuple[object, ...]:
    """Returns what the booking of the first `calls` steps rests on, besides their items."""
    return session.evicted, session.prefix_hint, session.headless, session.unrecorded, session.calls[: calls + 1]


def _reply_and_rest(call: Call, items: Sequence[Item]) -> tuple[Sequence[Item], Sequence[Item]]:
    size = next((index for index, item in enumerate(items) if item.reply != call.id), len(items))
    return items[:size], items[size:]


def _output(call: Call, reply: Sequence[Item]) -> int:
    return call.output if call.final else max(call.output, sum(item.estimate for item in reply))


def _prefix(session: Session, items: Sequence[Item]) -> Item:
    title = "system prompt, tools and memory files"
    if items and items[0].kind is Kind.PREFIX:
        title = "the rest of the fixed prefix"
    elif session.unrecorded is Unrecorded.RESTORED_FILES and not session.prefix_hint:
        title += ", with any files that the compaction restored"  # no call measures the prefix alone
    return unrecorded(_PREFIX_ID, Kind.PREFIX, "prefix", title, 0)


def _unexplained(id: str, title: str) -> Item:
    return replace(unrecorded(id, Kind.UNEXPLAINED, "unexplained", title, 0), name=title)


def _leftover(after: Item, basis: Basis) -> Item:
    if basis is Basis.GROWTH:
        return _unexplained(f"{after.id}+", "sent by the client, but not in the transcript")
    return _unexplained(f"{after.id}+", "output that the transcript does not show")
