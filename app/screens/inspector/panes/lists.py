"""The main list, which shows any view's outline."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxvet.ledger.entries import Entry
from ctxvet.screens.inspector.state import State
from ctxvet.text import one_line
from ctxvet.views.inspector.messages import Group, Listing, MessageRows, Verdicts, listed
from ctxvet.views.inspector.outline import Outline, Row, RowList, View, descend, index_of
from ctxvet.views.items import bar_scale
from ctxvet.widgets.lines import Line
from ctxvet.widgets.rows import Rows

from .memo import Memo

if TYPE_CHECKING:
    from ctxvet.views.inspector.sources import Insights
    from ctxvet.workflow.explain.cost import SessionCost

_READ_FROM_THE_END = (View.MESSAGES, View.CONVERSATION)
_STUDY_OF = {
    View.SOURCES: "insights",
    View.CONVERSATION: "cost",
    View.COST: "cost",
    View.COMPACTIONS: "compactions",
    View.SEARCH: "hits",
}


class OutlineList(Rows):
    """A list of an outline's rows. The cursor passes over headings."""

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
        """Without an `index`, the cursor stays on its row, wherever that now is."""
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


class MainList(OutlineList):
    """Remembers where the cursor was in each view, and at each level."""

    def __init__(self) -> None:
        super().__init__("messages")
        self.outline = Outline("")
        self._outlines = _Outlines()
        self._state: State | None = None
        self._left_at: dict[tuple[View, tuple[str, ...]], str] = {}

    @property
    def marked_entries(self) -> list[Entry]:
        return [entry for index in self.marked if (entry := self.rows[index].entry)]

    @property
    def entries_in_sight(self) -> list[Entry]:
        top = self.scroll_offset.y
        in_sight = range(top, min(top + self.size.height, len(self.rows)))
        return [entry for index in in_sight if (entry := self.rows[index].entry)]

    def about(self, row: Row, width: int, brief: bool) -> Sequence[Line]:
        if row.entry and self._state:
            return self._outlines.messages(self._state).about(row.entry, width, brief)
        return row.about

    def present(self, state: State) -> None:
        outline = self._outlines.of(state)
        earlier, self._state = self._state, state
        if outline is self.outline:
            return
        index = self._cursor_in(outline.rows, earlier, state)
        self.outline, self.empty = outline, outline.empty
        self.set_title(outline.title)
        self.show_rows(outline.rows, index)

    def _cursor_in(self, rows: RowList, earlier: State | None, state: State) -> int | None:
        """None keeps it on its row."""
        here, last = (state.view, state.trail), len(rows) - 1
        follows_end = state.view in _READ_FROM_THE_END and not state.trail and state.listing == Listing()
        if earlier is None or not self.rows or (earlier.view, earlier.trail) != here:
            if earlier and self.rows:
                self._left_at[earlier.view, earlier.trail] = "" if self._is_at_end(earlier) else self.row_key
            index = index_of(rows, self._left_at.get(here, ""))
            return index if index is not None else last if follows_end else 0
        if state.listing is not earlier.listing:
            return 0 if state.listing.by_size or state.listing.duplicates else None
        return last if follows_end and self._is_at_end(earlier) and not state.reading else None

    def _is_at_end(self, state: State) -> bool:
        later = range(self.index + 1, len(self.rows))
        return state.view in _READ_FROM_THE_END and not any(map(self.is_stop, later))


class _Outlines:
    """The outline of each view. It is made again only when what it is made from has changed."""

    def __init__(self) -> None:
        self._verdicts, self._message_rows = Memo(Verdicts), Memo(MessageRows)
        self._listed, self._descend, self._bar_scale = Memo(listed), Memo(descend), Memo(bar_scale)
        self._messages, self._sources = Memo(_messages), Memo(_sources)
        self._conversation, self._cost, self._waiting = Memo(_conversation), Memo(_cost), Memo(_waiting)

    def messages(self, state: State) -> MessageRows:
        verdicts = self._verdicts(state.choices.pins, state.choices.fates, state.preview)
        return self._message_rows(state.snapshot, state.history, verdicts)

    def of(self, state: State) -> Outline:
        root = self._root(state) or self._waiting(state.view, state.failures)
        return self._descend(root, state.trail)

    def _root(self, state: State) -> Outline | None:
        match state.view:
            case View.MESSAGES:
                values = self._listed(state.snapshot.entries, state.listing)
                return self._messages(
                    self.messages(state), values, state.listing, self._bar_scale(state.snapshot.entries)
                )
            case View.SOURCES if state.insights:
                return self._sources(state.insights, self.messages(state))
            case View.CONVERSATION if state.cost:
                return self._conversation(state.cost)
            case View.COST if state.cost:
                return self._cost(state.cost, state.live.session.cwd)
            case View.COMPACTIONS:
                return state.compactions
            case View.SEARCH if state.hits and state.hits.query == state.query:
                return state.hits.outline
        return None


def _messages(maker: MessageRows, values: Sequence[Entry | Group], listing: Listing, largest: int) -> Outline:
    notes = listing.notes()
    is_grouped = listing.by_round or listing.duplicates
    count = sum(isinstance(value, Entry) for value in values) if is_grouped else len(values)
    empty = "Nothing matches. Escape shows everything again." if notes else "No messages yet."
    return Outline(" · ".join([f"Messages {count:,}", *notes]), maker.rows(values, largest), empty)


def _sources(insights: "Insights", maker: MessageRows) -> Outline:
    from ctxvet.views.inspector.sources import SourceOutline

    return SourceOutline(insights, maker).outline()


def _conversation(cost: "SessionCost") -> Outline:
    from ctxvet.views.inspector.conversation import conversation_outline

    return conversation_outline(cost)


def _cost(cost: "SessionCost", cwd: str) -> Outline:
    from ctxvet.views.inspector.cost import cost_outline

    return cost_outline(cost, cwd)


def _waiting(view: View, failures: dict[str, str]) -> Outline:
    failure = failures.get(_STUDY_OF[view]) or failures.get("index")
    return Outline(
        view.title(), empty=f"This cannot be shown: {one_line(failure)}" if failure else "Reading the session…"
    )
