"""The inspector: one screen of panes over one frozen state."""

import time
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Entry
from ctxvet.screens.base import Page
from ctxvet.session.items import Layer
from ctxvet.session.tools import Role
from ctxvet.views.inspector.messages import Listing
from ctxvet.views.inspector.outline import Action, Place, Row, View
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.sessions.open_session import OpenSession

from . import bindings, footer, prompts
from .alerts import Alerts
from .follower import Followed, Follower
from .panes.chart import Chart
from .panes.detail import DetailPane
from .panes.header import Gauge, TitleBar, ViewTabs
from .panes.lists import MainList, OutlineList
from .panes.side import SidePane
from .state import State, Store
from .studies import Studies
from .travel import Travel
from .workbench import Workbench, with_preview

if TYPE_CHECKING:
    from ctxvet.workflow.sessions.demo import Demo

_TITLE_SECONDS = 10  # so that "live" goes out when a session falls silent


class InspectorScreen(Page):
    """Composes the panes, hands each new state down to them, and passes keys on to what changes it."""

    AUTO_FOCUS = "#messages"
    BINDINGS: ClassVar[list[BindingType]] = bindings.BINDINGS
    HELP_TEXT = (
        "The gauge is the next request, stacked by layer, against the lines at which the client warns, compacts and "
        "refuses. Totals come from recorded usage; ~ marks an estimate. The detail pane explains the row under the "
        "cursor, and tab moves to the figures at the side.\n"
        "The timeline has a column for each call, in the colours of the layers: ▼ is a compaction, × a cache miss, "
        "▲ the call shown.\n"
        "In the list, the number is the call that wrote a message, or else the first that was sent it. → is a tool "
        "call and ← its result. ✂ will be archived, ✕ dropped, ≈ left for a checkpoint; ◆ is pinned. "
        "The transcript itself is never modified."
    )

    def __init__(
        self, opened: OpenSession, demo: "Demo | None" = None, at: Place | None = None, follows_latest: bool = False
    ) -> None:
        """With `follows_latest`, a newer session of the same project is offered when one begins."""
        super().__init__()
        self.opened, self.demo, self._first_place = opened, demo, at
        self._has_followed = False
        self.title_bar, self.gauge, self.tabs, self.chart = TitleBar(), Gauge(), ViewTabs(self.key), Chart()
        self.list, self.side = MainList(), SidePane()
        self._explained: OutlineList = self.list  # the list that had the focus last
        self.detail = DetailPane(self, opened.body, self.list.about)
        self.keybar = KeyBar()
        self.store = Store(State(opened.snapshot), self._complete, self._on_change)
        self.workbench = Workbench(self, opened, self.store)
        self.travel = Travel(self, opened, self.store, self.list.select)
        self._studies = Studies(self, opened, self.store)
        self._alerts = Alerts(self, opened, self.action_checkpoint)
        self._follower = Follower(opened, self, follows_latest)
        self._footer = footer.Footer(self, self.keybar)

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.gauge, self.tabs, self.chart)
        yield Container(self.side, self.list, self.detail, id="panes")
        yield self.keybar

    def on_mount(self) -> None:
        self._present()
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        self._follower.start()
        self.workbench.reload_pins()
        self.set_interval(_TITLE_SECONDS, lambda: self.title_bar.present(self.state))

    def on_unmount(self) -> None:
        self._follower.stop()
        self._studies.stop()

    # For other screens.

    @property
    def state(self) -> State:
        return self.store.state

    @property
    def entry(self) -> Entry | None:
        """That under the cursor."""
        return self.list.row.entry if self.list.row else None

    @property
    def is_settled(self) -> bool:
        """Everything that is worked out in the background is on the screen."""
        return self._has_followed and not (self._studies.is_busy or self.is_working or self.detail.is_due)

    def show(self, place: Place) -> None:
        self.travel.show(place)
        self.list.focus()

    def jump_to(self, item_id: str) -> None:
        self.show(Place(item=item_id))

    def reset(self) -> None:
        """Back to the first screen. Pins stay."""
        self.travel.go_to_call(None)
        self.store.change(listing=Listing(), query="", choices=replace(self.state.choices, selector=None))
        self.show(Place())

    def pin(self, item_id: str) -> None:
        self.workbench.set_pins([item for item in self.state.snapshot.session.items if item.id == item_id], True)

    # From a change of state to the panes.

    def _complete(self, earlier: State, state: State) -> State:
        if state.call and state.index is not earlier.index and state.history and state.call > len(state.history.calls):
            state = replace(state, call=None, past=None)  # the file was cut short
        return with_preview(self, self.opened, earlier, state)

    def _on_change(self, earlier: State) -> None:
        state = self.state
        self._present()
        if state.reading != earlier.reading or state.view is not earlier.view:
            self.set_focus(self.detail if state.reading else self.list)
        self._studies.catch_up(earlier, state)
        self._alerts.announce(earlier, state)

    def _present(self) -> None:
        state = self.state
        self.set_class(state.reading, "reading")
        self.set_class(state.view is not View.MESSAGES, "one-list")
        for pane in (self.title_bar, self.gauge, self.tabs, self.list, self.side):
            pane.present(state)
        self._present_cursor()
        self._footer.present(state)

    def _present_cursor(self) -> None:
        """What depends on the row under the cursor too."""
        state = self.state
        self.chart.present(state, self.list.outline, self.list.row)
        self.detail.present(self._explained.row, state.sought)

    # From the panes and the follower.

    def on_followed(self, message: Followed) -> None:
        earlier, is_first = self.state, not self._has_followed
        self._has_followed = True
        live = self.opened.snapshot
        grew_at = earlier.grew_at if is_first or live is earlier.live else time.time()
        self.store.change(live=live, surroundings=message.surroundings, grew_at=grew_at)
        if is_first or (earlier.surroundings.trouble and not message.surroundings.trouble):
            self._studies.start()
        if is_first and self._first_place:
            self.show(self._first_place)
        if live.session.compaction != earlier.live.session.compaction:
            self.workbench.reload_pins()  # the client gives the messages that it keeps new ids

    def on_screen_resume(self) -> None:
        if self._has_followed:
            self.workbench.reload_pins()

    def on_rows_moved(self) -> None:
        self._present_cursor()

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, OutlineList):
            self._explained = self.focused
            self._present_cursor()

    async def on_rows_chosen(self, message: Rows.Chosen) -> None:
        row = self.side.row if message.rows is self.side else self.list.row
        if message.rows is self.detail or row is None:
            self.action_zoom()
        elif row.children:
            self.store.change(trail=(*self.list.outline.trail, row.key))
        elif isinstance(row.target, Action):
            self.show(Place())
            await self.app.run_action(row.target.name, self)
        elif isinstance(row.target, Layer):
            self._list_as(layer=None if row.target is self.state.listing.layer else row.target)
        elif row.target:
            self.travel.follow(row.target)
            self.list.focus()
        elif message.rows is self.list:
            self._open(row)

    def on_view_tabs_chosen(self, message: ViewTabs.Chosen) -> None:
        self.action_view(message.view)

    def on_chart_call_clicked(self, message: Chart.CallClicked) -> None:
        self.travel.go_to_call(message.number)

    def on_chart_block_clicked(self, message: Chart.BlockClicked) -> None:
        """A first click selects the block, and a second goes into it."""
        *parents, key = message.path
        row = self.list.row
        if not parents and row and row.key == key and row.children:
            self.store.change(trail=(*self.list.outline.trail, key))
        else:
            self.store.change(trail=(*self.list.outline.trail, *parents))
            self.list.select(key)

    def _open(self, row: Row) -> None:
        """A subagent's own context, or else the content on the whole screen."""
        item = row.entry.item if row.entry else None
        if item is None or item.tool.role is not Role.SUBAGENT:
            self.action_zoom()
            return

        def find() -> OpenSession | None:
            subagent = self.opened.subagent(item)
            return subagent if subagent and subagent.glance() else None

        def show(subagent: OpenSession | None) -> None:
            if subagent and self.is_active:
                self.app.push_screen(InspectorScreen(subagent))
                self.tell("This is the subagent's own context. Escape goes back.")
            elif self.is_active:
                self.tell("This subagent's transcript is not beside the session's.")
                self.action_zoom()

        self.background("subagent", find, show)

    def _list_as(self, **changes: object) -> None:
        self.store.change(listing=replace(self.state.listing, **changes))
        self.show(Place())

    # Keys: looking.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.demo is not None if action == "samples" else footer.applies(action, self.state)

    def action_back(self) -> None:
        """Undo the innermost way of looking, or else leave."""
        state = self.state
        if state.reading:
            self.store.change(reading=False)
        elif state.way_back and state.view is View.MESSAGES:
            self.travel.go_back(state.way_back)
        elif self.list.outline.trail:
            self.store.change(trail=self.list.outline.trail[:-1])
        elif state.view is not View.MESSAGES:
            self.show(Place())
        elif state.listing != Listing():
            self.store.change(listing=Listing())
        elif state.preview:
            self.workbench.stop()
        elif state.call:
            self.travel.go_to_call(None)
        else:
            super().action_back()

    def action_view(self, view: str) -> None:
        self.show(Place(view=View(view)))

    def action_toggle_view(self, view: str) -> None:
        self.action_view(View.MESSAGES if self.state.view == view else view)

    def action_next_view(self) -> None:
        views = [view for view in View if view is not View.SEARCH or self.state.query]
        self.action_view(views[(views.index(self.state.view) + 1) % len(views)])

    def action_zoom(self) -> None:
        self.store.change(reading=not self.state.reading)

    def action_flip(self, field: str) -> None:
        self._list_as(**{field: not getattr(self.state.listing, field)})

    def action_filter(self) -> None:
        prompts.ask_for_filter(self, self.state.snapshot.ledger, self._list_as)

    async def action_search(self) -> None:
        await prompts.ask_for_query(
            self, self.state.query, lambda query: self.show(Place(view=View.SEARCH, query=query))
        )

    def action_largest(self) -> None:
        self.show(Place())
        if entries := [entry for row in self.list.rows if (entry := row.entry) and entry.item.recorded]:
            self.list.select(max(entries, key=lambda entry: entry.tokens).item.id)

    def action_copy(self) -> None:
        prompts.copy(self, self.opened, [self.list.rows[index] for index in self.list.marked])

    async def action_go_to_call(self) -> None:
        await prompts.ask_for_call(self, self.state.history, self.travel.go_to_typed)

    def action_step(self, calls: int) -> None:
        self.travel.step(calls)

    def action_compaction(self, direction: int) -> None:
        self.travel.step_compaction(direction)

    def action_biggest_jump(self) -> None:
        self.travel.go_to_biggest_jump()

    # Keys: the workbench.

    def action_micro(self) -> None:
        if self.state.preview:
            self.workbench.stop()
        else:
            self.action_preview("last")

    def action_deep(self) -> None:
        self.action_preview("deep")

    def action_preview(self, rule: str) -> None:
        self.show(Place())
        self.workbench.start(rule)
        cleared = self.state.preview.cleared if self.state.preview else []
        if cleared and {item.id for item in cleared}.isdisjoint(entry.item.id for entry in self.list.entries_in_sight):
            self.jump_to(cleared[-1].id)

    def action_rule(self) -> None:
        self.workbench.ask_for_rule()

    def action_adjust(self, steps: int) -> None:
        self.workbench.adjust(steps)

    def action_toggle_marked(self) -> None:
        self.workbench.toggle(self.list.marked_entries)

    def action_toggle_tool(self) -> None:
        if self.entry:
            self.workbench.toggle_tool(self.entry.item.tool.name)

    def action_fate(self, fate: str) -> None:
        self.workbench.give(self.list.marked_entries, Fate(fate))

    def action_pin(self) -> None:
        rows = [self.list.rows[index] for index in self.list.marked]
        if items := [row.items[0] for row in rows if row.items and row.read_body is None]:
            self.workbench.toggle_pins(items)

    def action_undo(self) -> None:
        self.workbench.undo()

    def action_redo(self) -> None:
        self.workbench.redo()

    def action_export(self) -> None:
        self.workbench.export_rule()

    def action_approve(self) -> None:
        self.workbench.approve()

    # Keys: other screens.

    def action_checkpoint(self, summarizer: str = "") -> None:
        from ctxvet.screens.review.screen import ReviewScreen

        state, hold = self.state, self.state.surroundings.hold
        self._alerts.is_unreviewed = False
        if not state.live.entries:
            self.tell("There is nothing to summarise yet.")
        elif state.call and not hold:
            self.tell("A checkpoint is drafted from the present. Escape goes back to it.")
        else:
            rounds = [entry.round for entry in self.list.marked_entries]
            span = (min(rounds), max(rounds)) if len(rounds) > 1 and not hold else None
            self.app.push_screen(ReviewScreen(self.opened, state.choices.fates, span, hold, summarizer))

    def action_successor(self) -> None:
        if successor := self.state.surroundings.successor:
            self._follower.stop_finding_successors()
            # Textual keeps the first screen. Later ones replace each other, or a day of them would pile up.
            following = InspectorScreen(successor, follows_latest=True)
            if self is self.app.screen_stack[0]:
                self.app.push_screen(following)
            else:
                self.app.switch_screen(following)

    def action_replay(self) -> None:
        from ctxvet.screens.replay import ReplayScreen

        self.app.push_screen(ReplayScreen(self.opened))

    def action_audit(self) -> None:
        from ctxvet.screens.audit import AuditScreen

        self.app.push_screen(AuditScreen(self.opened))

    def action_memory(self) -> None:
        from ctxvet.screens.memory import MemoryScreen

        self.app.push_screen(MemoryScreen(self.opened))

    def action_log(self) -> None:
        from ctxvet.screens.log import LogScreen

        self.app.push_screen(LogScreen(self.opened))

    def action_problems(self) -> None:
        from ctxvet.screens.reader import ReaderScreen

        problems = "\n".join(map(str, self.state.live.session.problems))
        self.app.push_screen(ReaderScreen("Problems in the file", problems))

    def action_samples(self) -> None:
        if self.demo:
            prompts.ask_for_sample(self, self.demo)
