"""The inspector: one screen of panes over one frozen state."""

import time
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from ctxvet.compaction.plan import Fate
from ctxvet.compaction.strategies.registry import CHECKPOINT, RULES, STRATEGIES
from ctxvet.compaction.strategies.strategy import Rule
from ctxvet.ledger.entries import Entry
from ctxvet.screens.base import Page
from ctxvet.screens.panes import TitleBar
from ctxvet.screens.reader import ReaderScreen
from ctxvet.session.items import Layer
from ctxvet.session.tools import Role
from ctxvet.views.inspector.messages import MessageFilter
from ctxvet.views.inspector.outline import Place, View, index_of
from ctxvet.views.overview import identity
from ctxvet.views.verdict import verdict_lines
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.explain.findings import Finding
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.open_session import OpenSession

from . import bindings, prompts
from .alerts import Alerts
from .analyses import Analyses
from .editor import PlanEditor
from .follower import Followed, Follower
from .navigator import Navigator
from .panes import header
from .panes.chart import TimelinePane
from .panes.detail import DetailPane
from .panes.lists import MainList, RowPane, SidePane
from .state import InspectorState, Store

_TITLE_SECONDS = 10  # The sign "live" goes out when a session falls silent.


class InspectorScreen(Page):
    """Composes the panes, hands each new state down to them, and passes keys on to what changes it."""

    AUTO_FOCUS = "#messages"
    BINDINGS: ClassVar[list[BindingType]] = bindings.BINDINGS
    HELP_TEXT = (
        "The top lines say what the session cost and what is worth doing, each with its key. The gauge is the next "
        "request, by layer, against the lines at which a fold pays and the client warns, compacts and refuses. "
        "Totals come from recorded usage, and ~ marks an estimate.\n"
        "In the list, → is a tool call and ← its result. ✂ will be archived, ✕ dropped and ≈ left for a checkpoint; "
        "◆ is pinned. Moving the cursor opens the detail, and tab moves to the figures at the side.\n"
        "The timeline has a column for each call: ▼ is a compaction, × a cache miss and ▲ the call shown. Among the "
        "compactions, UNREVIEWED marks what the gate applied because nobody answered, and ✓ that an approval matches "
        "its hashes. The transcript itself is never modified."
    )

    def __init__(
        self, opened: OpenSession, demo: Demo | None = None, at: Place | None = None, follows_latest: bool = False
    ) -> None:
        """With `follows_latest`, a newer session of the same project is offered when one begins."""
        super().__init__()
        self.opened, self.demo, self._first_place = opened, demo, at
        self.store = Store(InspectorState(opened.snapshot), self._on_change)
        self.title_bar, self.keybar = TitleBar("ctxvet"), KeyBar()
        self.banner, self.gauge, self.chart = Canvas(id="banner"), Canvas(classes="gauge"), TimelinePane()
        self.list, self.side = MainList(self.state), SidePane()
        self.detail = DetailPane(self, opened.body, self.list.about)
        self._explained: RowPane = self.list  # The detail is of the list that had the focus last.
        self.editor = PlanEditor(self, opened, self.store)
        self.navigator = Navigator(self, opened, self.store, self.list.select)
        self._analyses = Analyses(self, opened, self.store)
        self._alerts = Alerts(self, opened, self.action_checkpoint)
        self._follower = Follower(opened, self, follows_latest)

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.banner, self.gauge)
        yield Horizontal(self.list, self.side, id="lists")
        yield Vertical(self.detail, self.chart, id="lower", classes="lower")
        yield self.keybar

    def on_mount(self) -> None:
        self._present(None)
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        self._follower.start()
        self.editor.reload_pins()
        self.set_interval(_TITLE_SECONDS, self._present_title)

    def on_unmount(self) -> None:
        self._follower.stop()
        self._analyses.is_stopped = True

    @property
    def state(self) -> InspectorState:
        return self.store.state

    @property
    def entry(self) -> Entry | None:
        """The message under the cursor, if it is on one."""
        return self.list.row.entry if self.list.row else None

    @property
    def is_settled(self) -> bool:
        """Whether everything that is worked out in the background is on the screen."""
        return self.state.is_read and not (self._analyses.is_busy or self.is_working or self.detail.is_due)

    def show(self, place: Place) -> None:
        self.navigator.show(place)
        self.list.focus()

    # A change of state reaches the panes.

    def _on_change(self, earlier: InspectorState) -> None:
        state = self.state
        if state.call and state.index is not earlier.index and state.history and state.call > len(state.history.calls):
            state = replace(state, call=None, past=None)  # The file was cut short.
        state = self.store.state = self.editor.with_preview(earlier, state)
        self._present(earlier)
        if state.zoomed != earlier.zoomed or state.view is not earlier.view:
            self.set_focus(self.detail if state.zoomed else self.list)
        self._analyses.catch_up(earlier, state)
        self._alerts.announce(earlier, state)

    def _present(self, earlier: InspectorState | None) -> None:
        state = self.state
        for view in View:
            self.set_class(state.view is view, view)
        self.set_class(state.zoomed, "zoomed")
        self.set_class(state.browsing or state.view not in (View.MESSAGES, View.COST), "browsing")
        self._present_title()
        # Each drawing keeps its state alive, so equal ids mean the very same objects.
        banner = partial(header.banner_lines, state, self.key)
        self.banner.show(
            banner, state.verdict, state.failures, id(state.preview), id(state.past), id(state.past and state.index)
        )
        self.gauge.show(partial(header.gauge_lines, state), id(state.snapshot), id(state.preview))
        self.list.present(state)
        self.side.present(state)
        self._present_cursor()
        self.keybar.offer(bindings.offered(state))
        self.keybar.rename("app.back", "back" if bindings.has_way_back(state) or len(self.app.screen_stack) > 1 else "")
        if earlier and bindings.inapplicable(state) != bindings.inapplicable(earlier):
            self.refresh_bindings()

    def _present_title(self) -> None:
        self.title_bar.show_title(identity(self.state.live), status=header.title_status(self.state))

    def _present_cursor(self) -> None:
        row = self.list.row
        self.chart.present(self.state, (row and row.call) or self.state.call)
        self.detail.present(self._explained.row, self.state.sought)

    # The panes and the follower post messages.

    def on_followed(self, message: Followed) -> None:
        earlier, live = self.state, self.opened.snapshot
        has_grown = earlier.is_read and live is not earlier.live
        grew_at = time.time() if has_grown else earlier.grew_at
        self.store.change(live=live, status=message.status, grew_at=grew_at, is_read=True)
        if self._first_place and not earlier.is_read:
            self.show(self._first_place)
        if live.session.compaction != earlier.live.session.compaction:
            self.editor.reload_pins()  # The client gives new ids to the messages that it keeps.

    def on_screen_resume(self) -> None:
        if self.state.is_read:
            self.editor.reload_pins()
            self.store.change(approvals=self.state.approvals + 1)  # Another screen may have made one.

    def on_rows_moved(self) -> None:
        if not self.state.browsing:
            self.store.change(browsing=True)
        self._present_cursor()

    def on_rows_resized(self, message: Rows.Resized) -> None:
        if message.rows is self.side:
            self.side.present(self.state)

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, RowPane) and self.focused is not self._explained:
            self._explained = self.focused
            self.on_rows_moved()

    async def on_rows_chosen(self, message: Rows.Chosen) -> None:
        row = message.rows.row if isinstance(message.rows, RowPane) else None
        if row is None:
            self.action_zoom()
        elif row.children:
            self.store.change(trail=(*self.list.listing.trail, row.key))
        elif row.action:
            await self.app.run_action(row.action, self)
        elif isinstance(row.target, Layer):
            self._filter_by(layer=None if row.target is self.state.filter.layer else row.target)
        elif row.target:
            self.navigator.follow(row.target)
        elif row.entry and row.entry.item.tool.role is Role.SUBAGENT:
            prompts.open_subagent(self, self.opened, row.entry.item)
        elif message.rows is self.list:
            self.action_zoom()

    async def on_canvas_clicked(self, message: Canvas.Clicked) -> None:
        if message.canvas is self.chart and (call := self.chart.call_at(message.x)):
            self.navigator.go_to_call(call)
        elif message.canvas is self.banner:
            await self.app.run_action(f"verdict({message.y})", self)

    def _filter_by(self, **changes: object) -> None:
        self.store.change(filter=replace(self.state.filter, **changes))
        self.show(Place())

    # These keys look around.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "samples":
            return self.demo is not None
        return action not in bindings.inapplicable(self.state)

    def action_back(self) -> None:
        """Undoes the innermost way of looking, or else leaves."""
        state = self.state
        if state.zoomed:
            self.store.change(zoomed=False)
        elif state.way_back and state.view is View.MESSAGES:
            self.navigator.go_back(state.way_back)
        elif self.list.listing.trail:
            self.store.change(trail=self.list.listing.trail[:-1])
        elif state.view is not View.MESSAGES:
            self.store.change(view=View.MESSAGES, browsing=False)
        elif state.filter != MessageFilter():
            self.store.change(filter=MessageFilter())
        elif state.preview:
            self.editor.stop()
        elif state.call:
            self.navigator.go_to_call(None)
        else:
            self.store.change(browsing=False)
            super().action_back()

    def action_view(self, view: str) -> None:
        self.store.change(browsing=False)
        self.show(Place() if self.state.view == view else Place(view=View(view)))

    def action_zoom(self) -> None:
        self.store.change(zoomed=not self.state.zoomed)

    def action_flip(self, field: str) -> None:
        self._filter_by(**{field: not getattr(self.state.filter, field)})

    def action_filter(self) -> None:
        prompts.ask_for_filter(self, self.state.snapshot.ledger, self._filter_by)

    async def action_search(self) -> None:
        await prompts.ask_for_query(self, self.state.query, self.show)

    def action_largest(self) -> None:
        if recorded := [entry for entry in self.state.snapshot.entries if entry.item.recorded]:
            self.show(Place(item=max(recorded, key=lambda entry: entry.tokens).item.id))

    def action_copy(self) -> None:
        prompts.copy(self, self.opened, self.list.marked_rows)

    async def action_go_to_call(self) -> None:
        await prompts.ask_for_call(self, self.state.history, self.navigator.go_to_call)

    def action_step(self, calls: int) -> None:
        self.navigator.step(calls)

    def action_compaction(self, direction: int) -> None:
        self.navigator.step_compaction(direction)

    def action_biggest_jump(self) -> None:
        self.navigator.go_to_biggest_jump()

    # These keys make room.

    def action_verdict(self, index: int) -> None:
        assert self.state.verdict
        for line in verdict_lines(self.state.verdict)[index : index + 1]:
            if line.finding:
                self._act_on(line.finding)
            else:
                self.show(Place(view=View.COST))

    def action_finding(self, index: int) -> None:
        assert self.state.verdict
        self._act_on(self.state.verdict.findings[index])

    def _act_on(self, finding: Finding) -> None:
        if finding.action == "copy":
            is_partial = self.state.verdict is not None and self.state.verdict.is_partial
            prompts.show_fix(self, finding, None if is_partial else finding.call, self.navigator.follow)
            return
        self.editor.stop()
        self.navigator.go_to_call(None)
        if finding.action == "clear":  # It is about one large result, which the usual rule would keep.
            self._preview(RULES["oversized"])
            self.list.select(finding.item)
        else:
            self.action_make_room(finding.action)

    def action_make_room(self, key: str) -> None:
        strategy = STRATEGIES[key]
        if strategy is CHECKPOINT:
            self.action_checkpoint()
        elif self.state.preview and self.state.preview.strategy is strategy:
            self.editor.stop()
        else:
            self._preview(strategy.rules[0])

    def _preview(self, rule: Rule) -> None:
        """Starts a preview, and moves to the latest result that it takes unless that is in sight."""
        self.show(Place())
        self.editor.start(rule)
        for item in self.state.preview.cleared[-1:] if self.state.preview else ():
            if index_of(self.list.rows, item.id) not in self.list.rows_in_sight:
                self.list.select(item.id)

    def action_rule(self) -> None:
        self.editor.ask_for_rule()

    def action_adjust(self, steps: int) -> None:
        self.editor.adjust(steps)

    def action_toggle_marked(self) -> None:
        self.editor.toggle(self.list.marked_entries)

    def action_toggle_tool(self) -> None:
        if self.entry:
            self.editor.toggle_tool(self.entry.item.tool.name)

    def action_fate(self, fate: str) -> None:
        self.editor.give(self.list.marked_entries, Fate(fate))

    def action_pin(self) -> None:
        if items := [row.item for row in self.list.marked_rows if row.item and not row.read_body]:
            self.editor.toggle_pins(items)

    def action_undo(self) -> None:
        row = self.list.row
        if self.state.view is not View.COMPACTIONS:
            self.editor.undo()
        elif row and row.event:
            self.editor.undo_approval(row.event)
        else:
            self.tell("Only an approval can be undone. Move to one first.")

    def action_redo(self) -> None:
        self.editor.redo()

    def action_export(self) -> None:
        self.editor.export_rule()

    def action_approve(self) -> None:
        self.editor.approve()

    # These keys open other screens, whose imports would each delay the first frame.

    def action_checkpoint(self) -> None:
        from ctxvet.screens.review.screen import ReviewScreen

        state, hold = self.state, self.state.status.hold
        self._alerts.is_unreviewed = False
        if not state.live.entries:
            self.tell("There is nothing to summarise yet.")
        elif state.call and not hold:
            self.tell("A checkpoint is drafted from the present. Escape goes back to it.")
        else:
            rounds = [entry.round for entry in self.list.marked_entries]
            span = (min(rounds), max(rounds)) if len(rounds) > 1 and not hold else None
            self.app.push_screen(ReviewScreen(self.opened, state.choices.fates, span, hold))

    def action_conversation(self) -> None:
        from ctxvet.screens.conversation import ConversationScreen

        state, row = self.state, self.list.row
        at = Place(call=(row and row.call) or state.call)
        if state.browsing and self.entry:
            at = Place(item=self.entry.item.id)
        self.ask(ConversationScreen(self.opened, state.cost, at), self._show_if_chosen)

    def _show_if_chosen(self, place: Place | None) -> None:
        if place:
            self.show(place)

    def action_successor(self) -> None:
        assert self.state.status.successor
        self._follower.stop_finding_successors()
        # Textual keeps the first screen. Later ones replace each other, or a day of them would pile up.
        following = InspectorScreen(self.state.status.successor, follows_latest=True)
        if self is self.app.screen_stack[0]:
            self.app.push_screen(following)
        else:
            self.app.switch_screen(following)

    def action_replay(self) -> None:
        from ctxvet.screens.replay import ReplayScreen

        self.app.push_screen(ReplayScreen(self.opened))

    def action_memory(self) -> None:
        from ctxvet.screens.memory import MemoryScreen

        self.app.push_screen(MemoryScreen(self.opened))

    def action_problems(self) -> None:
        problems = "\n".join(map(str, self.state.live.session.problems))
        self.app.push_screen(ReaderScreen("Problems in the file", problems))

    def action_samples(self) -> None:
        assert self.demo
        prompts.ask_for_sample(self, self.demo)
