"""The list of a context's messages: which it shows, in what order, and each as a row."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.duplicates import duplicates
from ctxvet.ledger.entries import Entry
from ctxvet.session.context import History
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.text import one_line, plural, short
from ctxvet.views.content import basis_line
from ctxvet.views.items import NO_NOTE, bar_scale, item_row, label_of, result_word, title_of, tool_name
from ctxvet.views.overview import clock, layer_name
from ctxvet.views.savings import verdict_note
from ctxvet.widgets.lines import Line, Span, joined
from ctxvet.workflow.compact.propose import Preview
from ctxvet.workflow.sessions.open_session import Snapshot

from .outline import LazyRows, Listing, Row, RowList, heading

_WIDTH_FOR_NOTES, _WIDTH_FOR_NUMBERS = 76, 100


class MessageFilter(Struct, frozen=True):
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


class MessageGroup(Struct, frozen=True):
    """The heading of one round, or of one repeated text."""

    entries: Sequence[Entry]
    repeated_tokens: int = 0

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.entries)


def filtered(entries: Sequence[Entry], by: MessageFilter) -> Sequence[Entry | MessageGroup]:
    """Returns the rows' values. Without a filter, it makes no pass over the entries."""
    if by.layer:
        entries = [entry for entry in entries if entry.item.layer is by.layer]
    if by.tool:
        entries = [entry for entry in entries if entry.item.tool.name == by.tool]
    if by.duplicates:
        groups = [MessageGroup(found.entries, found.repeated_tokens) for found in duplicates(entries)]
    elif by.by_round:
        groups = [MessageGroup(list(members)) for _, members in groupby(entries, key=lambda entry: entry.round)]
    else:
        return sorted(entries, key=lambda entry: -entry.tokens) if by.by_size else entries
    if by.by_size:
        groups.sort(key=lambda group: -group.tokens)
    rows: list[Entry | MessageGroup] = []
    for group in groups:
        rows += [group, *group.entries]
    return rows


class Fates:
    """What the person's pins and choices, and the preview if there is one, would do to each item."""

    def __init__(self, pins: dict[str, str], fates: dict[str, Fate], preview: Preview | None) -> None:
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
        """Returns a few words for the item's row."""
        if not self.preview:
            return NO_NOTE
        if self._goes_unasked(item):
            return "stale thinking", "muted"
        reason, flag = self.preview.reasons.get(item.id), self.preview.flags.get(item.id)
        return verdict_note(self.is_cleared(item), reason, flag, item.id in self._folded)

    def explanation(self, item: Item) -> list[Line]:
        if not self.preview:
            return [[("Pinned", "bold accent"), (": it stays word for word.", "")]] if item.id in self.pins else []
        if self._goes_unasked(item):
            return [[("Dropped", "bold"), (": thinking is valid only while nothing before it changes.", "")]]
        reason, flag = self.preview.reasons.get(item.id), self.preview.flags.get(item.id)
        if not reason:
            return []
        verb = "Folded" if item.id in self._folded else "Cleared" if self.is_cleared(item) else "Kept"
        verdict = [(verb, "bold"), (f": {reason}", "")]
        if flag and flag.value != reason:
            safety, tone = ("risky", "warn") if flag.risky else ("safe", "ok")
            verdict.append((f" · {safety} to clear: {flag}", tone))
        line = self.preview.result.lines.get(item.id)
        return [verdict, [("In its place: ", "muted"), (one_line(line, 400), "")]] if line else [verdict]

    def _goes_unasked(self, item: Item) -> bool:
        return item.id in self._removed and item.id not in self._fates and item.id not in self._folded


class MessageRows(Struct, frozen=True):
    """Makes the rows of one context's entries, for any view."""

    snapshot: Snapshot
    history: History | None  # Until it is indexed, rows have no call numbers.
    fates: Fates

    def listing(self, values: Sequence[Entry | MessageGroup], by: MessageFilter) -> Listing:
        notes = by.notes()
        empty = "Nothing matches. Escape shows everything again." if notes else "No messages yet."
        return Listing(" · ".join(["Messages", *notes]), self.rows(values, bar_scale(self.snapshot.entries)), empty)

    def rows(self, values: Sequence[Entry | MessageGroup], largest: int) -> RowList:
        """Returns a row for each value. An entry of size `largest` fills its bar."""

        def make(index: int) -> Row:
            entry = values[index]
            if isinstance(entry, MessageGroup):
                return self._heading(entry)
            item, above = entry.item, values[index - 1]
            answers_above = index and isinstance(above, Entry) and above.item.tool_use_id == item.tool_use_id
            # A result that stands under its call need not say again what that was for.
            words = result_word(item) if answers_above and item.kind is Kind.TOOL_RESULT else ""
            title = f"{label_of(item)} · {title_of(item, self.snapshot.session.cwd)}"
            return Row(lambda width: self._line(entry, words, largest, width), item.id, title, item=item, entry=entry)

        def key(index: int) -> str:
            value = values[index]
            return value.item.id if isinstance(value, Entry) else ""

        return LazyRows(len(values), make, key)

    def about(self, entry: Entry) -> list[Line]:
        """Says what will become of a message, where its figure comes from, and when it came."""
        call = self._call(entry)
        facts = [f"call {call:,}" if call else "", clock(entry.item.time, "%b %d %H:%M")]
        figures = joined([basis_line(entry), *([(fact, "muted")] for fact in facts if fact)])
        return [*self.fates.explanation(entry.item), figures]

    def _call(self, entry: Entry) -> int:
        """Returns the call that wrote a message or was first sent it, or 0 if there is none yet."""
        if not (self.history and entry.item.recorded):
            return 0
        entries = self.snapshot.entries
        start = bisect_left(entries, entry.round, key=lambda other: other.round)
        call = self.history.call_of(entry.item, entries[start].item.reply if start < len(entries) else "")
        return call if call <= len(self.history.calls) else 0

    def _line(self, entry: Entry, title: str, largest: int, width: int) -> Line:
        number = f"{self._call(entry) or '':>5} " if width >= _WIDTH_FOR_NUMBERS else ""
        note, note_width = self.fates.note(entry.item), 0
        if self.fates.preview and width >= _WIDTH_FOR_NOTES:
            note_width = 18
        elif self.fates.preview and note[1] != "muted":  # There is room for a sign, and the detail has the words.
            note, note_width = (note[0][:1], note[1]), 1
        fate, cwd = self.fates.fate(entry.item), self.snapshot.session.cwd
        return [(number, "muted"), *item_row(entry, width - len(number), largest, cwd, fate, note, note_width, title)]

    def _heading(self, group: MessageGroup) -> Row:
        first = group.entries[0]
        if group.repeated_tokens:
            return heading(f"{len(group.entries)} times, ~{short(group.repeated_tokens)} repeated")
        title = "before the first call"
        if first.round:
            title = f"the round of call {call:,}" if (call := self._call(first)) else "a round"
        return heading(f"{title} · ~{group.tokens:,}")


def risks(preview: Preview) -> list[str]:
    flags = [flag for item in preview.cleared if (flag := preview.flags.get(item.id)) and flag.risky]
    return [f"! {plural(flags.count(flag), 'result')}: {flag}" for flag in dict.fromkeys(flags)]
