"""The board: every agent's sessions, with the running ones first and live."""

from contextlib import ExitStack
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.sample_sessions import NAMES
from ctxvet.screens.base import Page
from ctxvet.text import one_line, plural
from ctxvet.views.board import about_line, board_heading
from ctxvet.views.overview import dollars, state_name
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line, spread
from ctxvet.workflow.board.rows import BoardRow
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.lookup import unreadable_stores
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .feed import CatalogueChanged, Feed, LiveChanged
from .reading import open_at_end
from .sessions import ORDERS, SEARCH, BoardState, SessionList

_CLOCK_SECONDS = 15  # so that ages and waits move on
_LONG_NOTICE_SECONDS = 15
_MOST_TYPED = 200


class BoardScreen(Page):
    """Opens at once, and fills in as the sessions are read."""

    HELP_TEXT = (
        "Every session of every agent. ◆ waits for you to approve a compaction, and ● is running. The bell rings "
        "when one begins to wait, or crosses a line.\n"
        "A row shows how the context grew over the whole session, how full the window is now (! past a line), the "
        "cost at list prices, and about how many calls fit before the agent compacts. The total is that of the rows "
        "that are listed; the usage page counts a call that a fork repeats only once.\n"
        "Type to filter by title, id, model, agent or folder. The last row then searches the text of all sessions."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("board.review", "ctrl+r", "Review a checkpoint of this session, and approve it", "review"),
        bind("board.search", "ctrl+f", "Search the text of all sessions", "search"),
        bind("board.usage", "ctrl+u", "What fills your contexts, summed over sessions", "usage"),
        bind("board.sort", "ctrl+s", "Sort by activity, cost or context", "sort"),
        bind("board.demo", "ctrl+d", "Open the demo", "demo"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.state = workspace, BoardState()
        self.title_bar, self.rows, self.about = Canvas(classes="title"), SessionList(), Canvas()
        self.headings = Canvas()
        self.keybar = KeyBar(enter="open")
        self._feed = Feed(workspace, self)
        self._demos = ExitStack()
        self._has_looked = False
        self._shown: dict[Canvas, object] = {}

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.headings, self.rows, self.about, self.keybar)

    def on_mount(self) -> None:
        self.keybar.rename("app.back", "leave")
        self._present()
        self._feed.start()
        self.background("stores", lambda: unreadable_stores(self.workspace), self._warn)
        self.set_interval(_CLOCK_SECONDS, self.rows.refresh)

    def on_unmount(self) -> None:
        self._feed.stop()
        self._demos.close()

    @property
    def is_settled(self) -> bool:
        """Every session has been read."""
        return self._has_looked and self.state.catalogued.share_read is None

    # From a change of state to the panes.

    def _change(self, **fields: object) -> None:
        self.state = replace(self.state, **fields)
        self._present()

    def _present(self) -> None:
        state, share = self.state, self.state.catalogued.share_read
        self.rows.present(state)
        typed = [(f"{state.typed}▏", "bold")] if state.typed else [("type to filter", "muted")]
        listed = self.rows.listed
        status = plural(len(listed), "session")
        if not listed:
            status = ""
        elif share is None:
            status += f" · {dollars(sum(row.cost for row in listed))} at list prices"
        else:
            status += f", indexing {share:.0%}"
        self._show(self.title_bar, [("ctxvet  ", "bold accent"), *typed], [(f" {status}", "muted")])
        self._present_cursor()

    def on_rows_resized(self) -> None:
        self._show(self.headings, [(" ", ""), *board_heading(self.state.order, self.rows.row_width)], [])

    def _present_cursor(self) -> None:
        row = self.rows.row
        self._show(self.about, about_line(row) if row else [], [])

    def _show(self, canvas: Canvas, left: Line, right: Line) -> None:
        """Only a change is painted: the board is left open all day."""
        if self._shown.get(canvas) != (left, right):
            self._shown[canvas] = (left, right)
            canvas.show(lambda width, height: [spread(left, right, width)])

    # From the feed and the list.

    def on_live_changed(self, message: LiveChanged) -> None:
        earlier = {row.summary.path: row for row in self.state.live}
        self._has_looked = True
        self._change(live=message.rows)
        for row in message.rows:
            self._announce(earlier.get(row.summary.path), row)

    def on_catalogue_changed(self, message: CatalogueChanged) -> None:
        self._change(catalogued=message.catalogued)

    def on_session_list_typed(self, message: SessionList.Typed) -> None:
        typed = self.state.typed[:-1] if message.text is None else self.state.typed + message.text
        self._change(typed=typed[:_MOST_TYPED])

    def on_rows_moved(self) -> None:
        self._present_cursor()

    def on_rows_chosen(self) -> None:
        if row := self.rows.row:
            self.background("open", lambda: open_at_end(self.workspace, row.summary.path), self._inspect)
        elif self.rows.key == SEARCH:
            self.action_search()
        elif self.state.catalogued.share_read is None:
            self.action_demo()

    def _announce(self, earlier: BoardRow | None, row: BoardRow) -> None:
        hold, earlier_hold = row.hold, earlier.hold if earlier else None
        has_crossed = earlier is not None and row.lines_passed > earlier.lines_passed
        if hold == earlier_hold and not has_crossed:
            return
        showing = [one for one in self.app.screen_stack if _session_on(one) == row.summary.path]
        for screen in showing:
            if hasattr(screen, "set_request"):
                screen.set_request(hold)
        title = one_line(row.summary.title, 50)
        if showing:  # that screen tells of it
            return
        if hold and not (earlier_hold and earlier_hold.id == hold.id):
            self._ring(f"“{title}” waits for you to approve a compaction.")
        elif has_crossed:
            self._ring(f"“{title}” crossed the {state_name(row.summary.state)} line.")

    def _warn(self, reasons: list[str]) -> None:
        for reason in reasons:
            self.notify(one_line(reason, 400), severity="warning", markup=False, timeout=_LONG_NOTICE_SECONDS)

    def _ring(self, text: str) -> None:
        self.app.bell()
        self.app.clear_notifications()  # one fast turn can cross four lines, and four notices fill a small screen
        self.notify(text, severity="warning", markup=False, timeout=_LONG_NOTICE_SECONDS)

    def _inspect(self, opened: OpenSession) -> None:
        if self.is_active:
            self.app.clear_notifications()
            self.inspect(opened)

    # Keys.

    def action_review(self) -> None:
        from ctxvet.screens.review.screen import ReviewScreen
        from ctxvet.workflow.holds import pending_request

        def read(row: BoardRow) -> OpenSession:
            opened = open_at_end(self.workspace, row.summary.path)
            opened.refresh()
            return opened

        def review(opened: OpenSession) -> None:
            self.open_unless_left(ReviewScreen(opened, {}, None, pending_request(opened)))

        if row := self.rows.row:
            self.background("open", lambda: read(row), review)

    def action_search(self) -> None:
        from .search import SearchScreen

        self.open_unless_left(SearchScreen(self.workspace, self.state.typed))

    def action_usage(self) -> None:
        from .usage import UsageScreen

        has_own = any(row.summary.this_project for row in (*self.state.live, *self.state.catalogued.rows[:1]))
        self.open_unless_left(UsageScreen(self.workspace, everywhere=not has_own))

    def action_sort(self) -> None:
        orders = list(ORDERS)
        self._change(order=orders[(orders.index(self.state.order) + 1) % len(orders)])
        self.on_rows_resized()

    def action_demo(self) -> None:
        demo = self._demos.enter_context(Demo())
        self.inspect(demo.open(NAMES[0]), demo)

    def action_back(self) -> None:
        if self.state.typed:
            self._change(typed="")
        else:
            self.app.exit()


def _session_on(screen: object) -> str:
    opened = getattr(screen, "opened", None)
    return str(opened.ref) if isinstance(opened, OpenSession) else ""
