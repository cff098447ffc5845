"""A simulated context between two summaries. It remembers how it stood at every step."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.plan import Plan
from ctxvet.ledger.entries import Entry
from ctxvet.ledger.estimator import Family
from ctxvet.session.items import Kind, Layer


class Epoch:
    """Entries keep their slots, so an edit costs what it touches and not what the context holds."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.arrived: list[Entry] = []
        self.sizes: list[int] = []
        self.edits: dict[int, list[tuple[int, Entry | None]]] = {}  # by slot: each step, and what it left
        self.slot_of: dict[str, int] = {}
        self.layers = dict.fromkeys(Layer, 0)
        self.total = 0
        self.slots: dict[Kind, list[int]] = {kind: [] for kind in Kind}
        self.extend(entries)

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.slots[entry.item.kind].append(len(self.arrived))
            self.slot_of[entry.item.id] = len(self.arrived)
            self.arrived.append(entry)
            self.sizes.append(entry.tokens)
            self.layers[entry.item.layer] += entry.tokens
            self.total += entry.tokens

    def present(self, slots: Iterable[int]) -> dict[int, Entry]:
        edits, arrived = self.edits, self.arrived
        return {slot: entry for slot in slots if (entry := edits[slot][-1][1] if slot in edits else arrived[slot])}

    def entries(self) -> list[Entry]:
        return list(self.present(range(len(self.arrived))).values())

    def as_of(self, step: int, count: int) -> list[Entry]:
        """The first `count` slots as they stood after that step."""
        found: list[Entry | None] = [*self.arrived[:count]]
        for slot, edits in self.edits.items():
            for made, left in edits:
                if made <= step:
                    found[slot] = left
        return [entry for entry in found if entry]

    def shrink(self, id: str, tokens: int, step: int) -> None:
        """Follow the recording, in which the client left part of an item out."""
        for slot, entry in self.present([self.slot_of[id]] if id in self.slot_of else []).items():
            if not entry.item.cleared:
                self._put(slot, replace(entry, tokens=entry.tokens - tokens), step)

    def _put(self, slot: int, entry: Entry | None, step: int) -> None:
        growth = (entry.tokens if entry else 0) - self.sizes[slot]
        self.edits.setdefault(slot, []).append((step, entry))
        self.sizes[slot] += growth
        self.layers[self.arrived[slot].item.layer] += growth
        self.total += growth

    def clear(self, among: Mapping[int, Entry], plan: Plan, family: Family, step: int) -> Result:
        """Apply a plan without a checkpoint, whose fates all lie `among` these slots."""
        chosen = [slot for slot, entry in among.items() if entry.item.id in plan.fates]
        thinking = self.slots[Kind.THINKING]
        later = bisect_left(thinking, min(chosen))
        # Besides what has a fate, `apply` only ever changes the thinking that follows it.
        touched = self.present(sorted({*chosen, *(() if plan.server_side else thinking[later:])}))
        result = apply(list(touched.values()), plan, family)
        before, untouched = self.total, self.total - sum(self.sizes[min(chosen) :])
        left = {entry.item.id: entry for entry in result.entries}
        for slot, entry in touched.items():
            if (after := left.get(entry.item.id)) is not entry:
                self._put(slot, after, step)
        if result.removed:
            thinking[later:] = self.present(thinking[later:])
        return replace(result, before=before, after=self.total, untouched=untouched)
