"""The list of a context's messages: which it shows, in what order, and each as a row."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec import Struct

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Entry
from ctxvet.session.context import History
from ctxvet.session.items import Item, Layer
from ctxvet.text import one_line, plural, short
from ctxvet.views.content import basis_line
from ctxvet.views.items import NO_NOTE, item_row, label_of, title_of, tool_name
from ctxvet.views.overview import clock, layer_name
from ctxvet.widgets.lines import Line, Span, joined, width_of
from ctxvet.workflow.recall.numbering import call_of
from ctxvet.workflow.sessions.open_session import Snapshot

from .outline import LazyRows, Row, RowList, heading

if TYPE_CHECKING:
    from ctxvet.workflow.compact.propose import Preview

_WIDTH_FOR_NOTES, _WIDTH_FOR_NUMBERS = 76, 44


class Listing(Struct, frozen=True):
    """How the messages are filtered, grouped and sorted."""

    by_size: bool = False
    by_round: bool = False
    duplicates: bool = False
    layer: Layer | None = None
    tool: str = ""

    def notes(self) -> list[str]:
        notes = {"largest first": self.by_size, "by round": self.by_round, "duplicates": self.duplicates}
        filters = [layer_name(self.layer) if self.layer else "", one_line(tool_name(self.tool), 40)]
        return [note for note, applies in notes.items() if applies] + list(filter(None, filters))


class Group(Struct, frozen=True):
    """The heading of one round, or of one repeated text."""

    entries: Sequence[Entry]
    repeated_tokens: int = 0

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.entries)


def listed(entries: Sequence[Entry], listing: Listing) -> Sequence[Entry | Group]:
    """The plain listing makes no pass over the entries."""
    if listing.layer:
        entries = [entry for entry in entries if entry.item.layer is listing.layer]
    if listing.tool:
        entries = [entry for entry in entries if entry.item.tool.name == listing.tool]
    if listing.duplicates:
        from ctxvet.ledger.duplicates import duplicates

        groups = [Group(found.entries, found.repeated_tokens) for found in duplicates(entries)]
    elif listing.by_round:
        groups = [Group(list(members)) for _, members in groupby(entries, key=lambda entry: entry.round)]
    else:
        return sorted(entries, key=lambda entry: -entry.tokens) if listing.by_size else entries
    if listing.by_size:
        groups.sort(key=lambda group: -group.tokens)
    rows: list[Entry | Group] = []
    for group in groups:
        rows += [group, *group.entries]
    return rows


class Verdicts:
    """What the person's pins and choices, and the preview if there is one, would do to each item."""

    def __init__(self, pins: dict[str, str], fates: dict[str, Fate], preview: "Preview | None") -> None:
        self.pins, self.preview = pins, preview
        self._fates = preview.plan.fates if preview else fates
        self._removed = {entry.item.id for entry in preview.result.removed} if preview else set()
        self._folded = {entry.item.id for entry in preview.result.folded} if preview else set()

    def fate(self, item: Item) -> Fate | None:
        if item.id in self.pins:
            return Fate.VERBATIM
        if item.id in self._folded:
            return Fate.ARCHIVE
        return Fate.DROP if item.id in self._removed else self._fates.get(item.id)

    def is_cleared(self, item: Item) -> bool:
        return self.fate(item) in (Fate.ARCHIVE, Fate.DROP)

    def note(self, item: Item) -> Span:
        """A few words for the item's row."""
        if not self.preview:
            return NO_NOTE
        from ctxvet.views.savings import verdict_note

        if self._goes_unasked(item):
            return "stale thinking", "muted"
        reason, flag = self.preview.reasons.get(item.id), self.preview.flags.get(item.id)
        return verdict_note(self.is_cleared(item), reason, flag, item.id in self._folded)

    def explanation(self, item: Item) -> list[Line]:
        if not self.preview:
            return [[("Pinned", "bold accent"), (": it stays word for word.", "")]] if item.id in self.pins else []
        from ctxvet.views.savings import FLAGS

        if self._goes_unasked(item):
            return [[("Dropped", "bold"), (": thinking is valid only while nothing before it changes.", "")]]
        reason, flag = self.preview.reasons.get(item.id), self.preview.flags.get(item.id)
        if not reason:
            return []
        verb = "Folded" if item.id in self._folded else "Cleared" if self.is_cleared(item) else "Kept"
        verdict = [(verb, "bold"), (f": {reason}", "")]
        if flag and FLAGS[flag] != reason:
            safety, tone = ("risky", "warn") if flag.risky else ("safe", "ok")
            verdict.append((f" · {safety} to clear: {FLAGS[flag]}", tone))
        line = self.preview.result.lines.get(item.id)
        return [verdict, [("In its place: ", "muted"), (one_line(line, 400), "")]] if line else [verdict]

    def _goes_unasked(self, item: Item) -> bool:
        return item.id in self._removed and item.id not in self._fates and item.id not in self._folded


class MessageRows(Struct, frozen=True):
    """Makes the rows of one context's entries, for any view."""

    snapshot: Snapshot
    history: History | None  # None until it is indexed, and rows have no call numbers
    verdicts: Verdicts

    def rows(self, values: Sequence[Entry | Group], largest: int) -> RowList:
        """An entry of size `largest` fills its bar."""

        def make(value: Entry | Group) -> Row:
            return self.row(value, largest) if isinstance(value, Entry) else self._heading(value)

        return LazyRows(values, make, lambda value: value.item.id if isinstance(value, Entry) else "")

    def row(self, entry: Entry, largest: int) -> Row:
        item = entry.item
        title = f"{label_of(item)} · {title_of(item, self.snapshot.session.cwd)}"
        return Row(lambda width: self._line(entry, largest, width), item.id, title, items=(item,), entry=entry)

    def about(self, entry: Entry, width: int, brief: bool) -> list[Line]:
        """Where its figure comes from, and since when the context has carried it. If `brief`, in one row."""
        item, call = entry.item, self._call(entry)
        last_call = self.snapshot.call or (len(self.history.calls) if self.history else 0)
        carriers = last_call - call + (not item.reply)
        facts = [
            f"call {call:,}" if 0 < call <= last_call else "not sent yet" if call else "",
            clock(item.time, "%b %d %H:%M"),
            f"sent in {plural(carriers, 'call')}" if call and carriers > 0 else "",
        ]
        known = [[(fact, "muted")] for fact in facts if fact]
        figures = [joined([basis_line(entry), *known])]
        if width_of(figures[0]) > width and brief:
            figures = [joined([basis_line(entry, brief=True), *known[:1]])]
        elif width_of(figures[0]) > width:
            figures = [basis_line(entry), joined(known)]
        return [*self.verdicts.explanation(item), *filter(None, figures)]

    def _call(self, entry: Entry) -> int:
        if not (self.history and self.history.calls and entry.item.recorded):
            return 0
        entries = self.snapshot.entries
        start = bisect_left(entries, entry.round, key=lambda other: other.round)
        return call_of(self.history, entry.item, entries[start].item.reply if start < len(entries) else "")

    def _line(self, entry: Entry, largest: int, width: int) -> Line:
        number = call_number(self._call(entry), self.history) if width >= _WIDTH_FOR_NUMBERS else ""
        note, note_width = self.verdicts.note(entry.item), 0
        if self.verdicts.preview and width >= _WIDTH_FOR_NOTES:
            note_width = 21
        elif self.verdicts.preview:  # there is room for a warning sign only; the detail pane has the words
            note, note_width = NO_NOTE if note[1] == "muted" else (note[0][:1], note[1]), 2
        fate, cwd = self.verdicts.fate(entry.item), self.snapshot.session.cwd
        return [(number, "muted"), *item_row(entry, width - len(number), largest, cwd, fate, note, note_width)]

    def _heading(self, group: Group) -> Row:
        first = group.entries[0]
        if group.repeated_tokens:
            title = f"{len(group.entries)} times, ~{short(group.repeated_tokens)} repeated"
        elif not first.round:
            title = "before the first call"
        else:
            title = f"the round of call {call:,}" if (call := self._call(first)) else "a round"
        return heading(title, f"~{group.tokens:,}")


def call_number(call: int, history: History | None) -> str:
    """As a column. It is blank for what no call has sent yet."""
    count = len(history.calls) if history else 0
    return f"{call if 0 < call <= count else '':>{max(len(str(count)), 3)}} "
