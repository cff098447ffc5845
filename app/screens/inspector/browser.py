"""Shows one snapshot: gauge, messages, layers and detail, with sorting, filtering and search."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.timer import Timer

from ctxvet.ledger.advice import Advice
from ctxvet.ledger.entries import Entry, result_breakdown
from ctxvet.screens.base import Page
from ctxvet.session.items import Item
from ctxvet.text import one_line, short
from ctxvet.views import overview
from ctxvet.views.content import basis_line, readable
from ctxvet.views.items import bar_scale, item_row, title_of, tool_name
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.highlight import lines_around, plain_lines
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, spread, wrap
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.sessions.open_session import OpenSession

from .listing import Filter, Heading, Listing
from .sidebar import Insights, SideRow, overview_rows

_DWELL = 0.06  # seconds on a row before its content is read, so that a held key only moves the cursor


class Browser(Page):
    AUTO_FOCUS = "#messages"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search the full text", priority=True),
        Binding("s", "flip('by_size')", "Sort by size, or in order"),
        Binding("f", "filter", "Filter by layer or tool"),
        Binding("g", "flip('by_round')", "Group by API round"),
        Binding("d", "flip('duplicates')", "Show duplicates"),
        Binding("L", "largest", "Jump to the largest item"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened, self.snapshot = opened, opened.snapshot
        self.listing = Listing()
        self.insights: Insights | None = None
        self.would_free: dict[str, int] = {}
        self.rows: Sequence[Entry | Heading] = ()
        self.largest = 1
        self._side_rows: list[SideRow] = []
        self._dwell: Timer | None = None
        self._detailed: object = None
        self._searched: frozenset[str] = frozenset()
        self.title_bar, self.gauge = Canvas(classes="title"), Canvas(classes="gauge")
        self.timeline, self.keybar = Canvas(id="timeline"), KeyBar()
        self.messages = Rows("messages", "Messages")
        self.side = Rows("side", "Layers")
        self.side.keeps_cursor = False
        self.detail = Rows("detail", "Detail", cursor=False).add_class("pager")

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.gauge, self.timeline)
        yield Horizontal(self.messages, self.side, id="panes")
        yield from (self.detail, self.keybar)

    @property
    def entry(self) -> Entry | None:
        row = self.rows[self.messages.index] if self.rows else None
        return row if isinstance(row, Entry) else None

    @property
    def marked(self) -> list[Entry]:
        return [row for index in self.messages.marked if isinstance(row := self.rows[index], Entry)]

    def draw(self) -> None:
        """Everything that depends on the snapshot, but for the list's rows."""
        self.gauge.show(lambda width, height: self.gauge_lines(width))
        self.messages.refresh()
        self.draw_side()
        self.show_detail_soon()

    def gauge_lines(self, width: int) -> list[Line]:
        snapshot = self.snapshot
        return [
            overview.headline(snapshot, width),
            *overview.gauge(snapshot.ledger.layers, snapshot.thresholds, width),
        ]

    def relist(self, select: str | int | None = None) -> None:
        """Without `select`, the cursor stays on its item."""
        before, index = self.entry, self.messages.index
        self.rows = self.listing.rows(self.snapshot.entries)
        self.largest = bar_scale(self.snapshot.entries)
        still = self.rows[index] if index < len(self.rows) else None
        if select is None and before and not (isinstance(still, Entry) and still.item.id == before.item.id):
            select = before.item.id
        target = self._row_of(select) if isinstance(select, str) else select
        notes = self.listing.notes()
        self.messages.empty = "Nothing matches. Escape shows everything again." if notes else "No messages yet."
        self.messages.set_title(" · ".join([f"Messages {len(self.rows):,}", *notes]))
        self.messages.show(len(self.rows), self._draw_row, target)
        self.show_detail_soon()

    def _row_of(self, item_id: str) -> int | None:
        return next((i for i, row in enumerate(self.rows) if isinstance(row, Entry) and row.item.id == item_id), None)

    def _draw_row(self, index: int, width: int) -> Line:
        row = self.rows[index]
        if isinstance(row, Entry):
            return self.entry_row(row, width)
        return spread(
            [(f"{row.text} ", "bold accent"), ("─" * width, "faint")],
            [(f" ~{short(row.tokens):>5}", "bold")],
            width,
        )

    def entry_row(self, entry: Entry, width: int) -> Line:
        return item_row(entry, width, self.largest, self.snapshot.session.cwd)

    def draw_side(self) -> None:
        if self.side.size:
            self._side_rows = self.side_rows(self.side.row_width, self.side.size.height)
            self.side.show_lines([row.line for row in self._side_rows])

    def side_rows(self, width: int, height: int) -> list[SideRow]:
        would_free = {} if self.snapshot.call or not self.snapshot.entries else self.would_free
        return overview_rows(self.snapshot.ledger, self.insights, would_free, width, height)

    def show_detail_soon(self) -> None:
        if self._dwell:
            self._dwell.stop()
        self._dwell = self.set_timer(_DWELL, self.show_detail)

    def detail_notes(self, entry: Entry) -> list[Line]:
        return [basis_line(entry)]

    def show_detail(self) -> None:
        entry, width = self.entry, self.detail.row_width
        notes = [row for line in self.detail_notes(entry) for row in wrap(line, width)] if entry else []
        query = self.listing.query
        if (entry, notes, width, query) == self._detailed:
            return
        self._detailed = (entry, notes, width, query)
        if entry is None:
            self.detail.set_title("Detail")
            self.detail.show_lines([])
            return
        item = entry.item

        def load() -> tuple[list[Line], int]:
            text, name = readable(item, self.opened.body(item))
            lines, top = lines_around(text, name, width, query) if item.recorded else (plain_lines(text, width), 0)
            return notes + lines, top and top + len(notes)

        def show(found: tuple[list[Line], int]) -> None:
            self.detail.set_title(
                f"{tool_name(item.label)} · {one_line(title_of(item, self.snapshot.session.cwd), 60)}"
            )
            self.detail.show_lines(*found)

        self.background("detail", load, show, lambda message: show(([*notes, [(one_line(message), "warn")]], 0)))

    def on_rows_moved(self, message: Rows.Moved) -> None:
        if message.rows is self.messages:
            self.show_detail_soon()

    def on_rows_resized(self, message: Rows.Resized) -> None:
        self.draw_side() if message.rows is self.side else self.show_detail_soon()

    async def on_rows_chosen(self, message: Rows.Chosen) -> None:
        target = self._side_rows[message.index].target if message.rows is self.side and self._side_rows else None
        if message.rows is not self.side:
            self.open_entry()
        elif isinstance(target, Filter):
            self.list_as(filter=None if target == self.listing.filter else target)
            self.messages.focus()
        elif isinstance(target, Advice):
            self.jump_to(target.item)
            if target.action != "show":
                await self.run_action(target.action)
        elif target:
            await self.run_action(target)

    def open_entry(self) -> None:
        """Give the content the whole screen, or go back to the list."""
        self.toggle_class("reading")
        (self.detail if self.has_class("reading") else self.messages).focus()
        self.draw()

    def jump_to(self, item_id: str) -> None:
        if item_id:
            if self._row_of(item_id) is None:
                self.listing = Listing()
            self.relist(item_id)
        self.messages.focus()

    def list_as(self, **changes: Any) -> None:
        self.listing = replace(self.listing, **changes)
        self.relist(0 if self.listing.by_size or self.listing.duplicates else None)
        self.draw()

    def action_flip(self, field: str) -> None:
        self.list_as(**{field: not getattr(self.listing, field)})

    def action_largest(self) -> None:
        entries = [row for row in self.rows if isinstance(row, Entry) and row.item.recorded]
        if entries:
            self.jump_to(max(entries, key=lambda entry: entry.tokens).item.id)

    def action_filter(self) -> None:
        from ctxvet.screens.dialogs import Choose

        ledger = self.snapshot.ledger
        sizes = {Filter("layer", layer): size for layer, size in ledger.layers.items()}
        sizes |= {Filter("tool", tool): size for tool, size in result_breakdown(ledger.entries)["tool"].items()}
        options: list[Line] = [[("everything", "")]]
        options += [
            [(f"{f.field:<6}", "muted"), (f"{'~' + short(size):>7}  ", "muted"), (str(f), "")]
            for f, size in sizes.items()
        ]

        def chosen(index: int | None) -> None:
            if index is not None:
                self.list_as(filter=[None, *sizes][index])

        self.app.push_screen(Choose("Show only", options), chosen)

    async def action_search(self) -> None:
        from ctxvet.screens.dialogs import Prompt

        prompt = Prompt("Search the full text", self.listing.query)
        # Awaited, so that what is typed ahead goes into the prompt.
        await self.app.push_screen(prompt, lambda query: None if query is None else self.search(query))

    def _matching(self, items: Sequence[Item], query: str) -> frozenset[str]:
        needle = query.casefold()
        texts = ((item, f"{item.label} {item.title}\n{readable(item, self.opened.body(item))[0]}") for item in items)
        return frozenset(item.id for item, text in texts if needle in text.casefold()) if query else frozenset()

    def search(self, query: str) -> None:
        items = self.snapshot.session.items

        def show(matches: frozenset[str]) -> None:
            self._searched = frozenset(item.id for item in items)
            self.list_as(query=query, matches=matches)
            self.search_arrivals()

        self.background("search", lambda: self._matching(items, query), show)

    def search_arrivals(self) -> None:
        """A search goes on in what is appended, and in what another call's context holds."""
        query = self.listing.query
        items = [item for item in self.snapshot.session.items if item.id not in self._searched] if query else []

        def show(matches: frozenset[str]) -> None:
            if query == self.listing.query:
                self._searched |= {item.id for item in items}
                self.listing = replace(self.listing, matches=self.listing.matches | matches)
                self.relist()

        if items:
            self.background("arrivals", lambda: self._matching(items, query), show)

    def step_back(self) -> bool:
        """Undo the innermost way of looking. False if there is none."""
        if self.has_class("reading"):
            self.open_entry()
        elif self.listing != Listing():
            self.listing = Listing()
            self.relist()
            self.draw()
        else:
            return False
        return True

    def action_back(self) -> None:
        if not self.step_back():
            super().action_back()
