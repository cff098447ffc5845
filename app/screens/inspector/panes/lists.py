"""The main list, which shows any view's listing, and the pane beside it."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Generic, TypeVar

from ctxvet.ledger.entries import Entry
from ctxvet.screens.inspector.state import InspectorState
from ctxvet.text import one_line
from ctxvet.views.inspector.cost import cost_listing
from ctxvet.views.inspector.messages import Fates, MessageFilter, MessageRows, filtered
from ctxvet.views.inspector.outline import Listing, Row, RowList, View, descend, index_of
from ctxvet.views.inspector.sidebar import side_rows
from ctxvet.views.inspector.sources import sources_listing
from ctxvet.widgets.lines import Line
from ctxvet.widgets.rows import Rows

Value = TypeVar("Value")


class LastResult(Generic[Value]):
    """A function that repeats its last result while it is given the very same objects."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self._function = function
        self._last: tuple[tuple[object, ...], Value] | None = None

    def __call__(self, *arguments: object) -> Value:
        if self._last is None or not all(map(is_, arguments, self._last[0])):
            self._last = (arguments, self._function(*arguments))
        return self._last[1]


class RowPane(Rows):
    """Shows the rows of a listing. The cursor passes over headings."""

    rows: RowList = ()

    @property
    def row(self) -> Row | None:
        return self.rows[self.index] if self.index < len(self.rows) else None

    @property
    def row_key(self) -> str:
        return self.row.key if self.row else ""

    def is_stop(self, index: int) -> bool:
        return bool(self.rows[index].key)

    def show_rows(self, rows: RowList, index: int | None = None) -> None:
        """Shows other rows. Without an `index`, the cursor stays on its row, wherever that now is."""
        key = self.row_key
        if index is None and not (self.index < len(rows) and rows[self.index].key == key):
            index = index_of(rows, key)
        self.rows = rows
        self.show(len(rows), lambda row, width: rows[row].draw(width), index)

    def select(self, key: str) -> bool:
        index = index_of(self.rows, key)
        if index is not None:
            self.go_to(index)
        return index is not None


class SidePane(RowPane):
    """Shows the layers and what each way to compact would free."""

    def __init__(self) -> None:
        super().__init__("side", "Layers")
        self.keeps_cursor = False
        self._lines: list[Line] = []

    def present(self, state: InspectorState) -> None:
        rows = side_rows(state.snapshot, {} if state.past else state.frees, self.size.height)
        lines = [row.draw(self.row_width) for row in rows]
        if lines == self._lines:  # Most appends change no figure here, and need not wait for this pane.
            self.rows = rows
        else:
            self._lines = lines
            self.show_rows(rows, None if self.has_focus else 0)


class MainList(RowPane):
    """Remembers where the cursor was in each view, and at each level."""

    def __init__(self, state: InspectorState) -> None:
        super().__init__("messages")
        self.listing = Listing("")
        self._state = state
        self._left_at: dict[tuple[View, tuple[str, ...]], str] = {}
        self._fates, self._message_rows, self._filtered = (
            LastResult(Fates),
            LastResult(MessageRows),
            LastResult(filtered),
        )
        self._messages, self._sources, self._cost = (
            LastResult(MessageRows.listing),
            LastResult(sources_listing),
            LastResult(cost_listing),
        )
        self._descend = LastResult(descend)

    @property
    def rows_in_sight(self) -> range:
        return range(self.scroll_offset.y, self.scroll_offset.y + self.size.height)

    @property
    def marked_rows(self) -> list[Row]:
        return [self.rows[index] for index in self.marked]

    @property
    def marked_entries(self) -> list[Entry]:
        return [row.entry for row in self.marked_rows if row.entry]

    @property
    def messages(self) -> MessageRows:
        state = self._state
        fates = self._fates(state.pins, state.choices.fates, state.preview)
        return self._message_rows(state.snapshot, state.history, fates)

    def about(self, row: Row) -> Sequence[Line]:
        return self.messages.about(row.entry) if row.entry else row.about

    def present(self, state: InspectorState) -> None:
        earlier, self._state = self._state, state
        listing = self._descend(self._root(state), state.trail)
        if listing is not self.listing:
            index = self._cursor_in(listing.rows, earlier, state)
            self.listing, self.empty = listing, listing.empty
            self.set_title(listing.title)
            self.show_rows(listing.rows, index)

    def _root(self, state: InspectorState) -> Listing:
        match state.view:
            case View.MESSAGES:
                return self._messages(self.messages, self._filtered(state.snapshot.entries, state.filter), state.filter)
            case View.SOURCES if state.sources is not None:
                return self._sources(state.sources, self.messages)
            case View.COST if state.cost:
                return self._cost(state.cost, state.verdict, state.live.session.cwd)
            case View.COMPACTIONS if state.compactions:
                return state.compactions
            case View.SEARCH if state.search and state.search[0] == state.query:
                return state.search[1]
        if failure := state.failures.get(state.view) or state.failures.get("index"):
            return Listing(state.view.title(), empty=f"This cannot be shown: {one_line(failure)}")
        return Listing(state.view.title(), empty="Reading the session…")

    def _cursor_in(self, rows: RowList, earlier: InspectorState, state: InspectorState) -> int | None:
        """Returns where the cursor goes in the new rows, or None to keep it on its row."""
        here, there = (state.view, state.trail), (earlier.view, earlier.trail)
        follows_end = state.view is View.MESSAGES and state.filter == MessageFilter()
        was_at_end = earlier.view is View.MESSAGES and self.index >= len(self.rows) - 1
        if here != there and self.rows:
            self._left_at[there] = "" if was_at_end else self.row_key
        if here != there or not self.rows:
            start = len(rows) - 1 if follows_end else 0
            index = index_of(rows, self._left_at.get(here, ""))
            return start if index is None else index
        if state.filter is not earlier.filter:
            return 0 if state.filter.by_size or state.filter.duplicates else None
        if self.index == 0 and state.view is not View.MESSAGES:
            return 0
        return len(rows) - 1 if follows_end and was_at_end and not state.zoomed else None
