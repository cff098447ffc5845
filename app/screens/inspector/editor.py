"""Edits what a fold or a clear will take: its rule, and the person's own choices and pins."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.compaction.apply import can_clear
from ctxvet.compaction.plan import Fate
from ctxvet.compaction.strategies.api_editing import context_management
from ctxvet.compaction.strategies.registry import RULES
from ctxvet.compaction.strategies.strategy import Rule, Selector
from ctxvet.ledger.entries import Entry
from ctxvet.screens.base import Page, failures_shown
from ctxvet.screens.dialogs import Ask, Choose
from ctxvet.screens.reader import ReaderScreen
from ctxvet.session.items import Item, Kind
from ctxvet.text import plural
from ctxvet.views.inspector.messages import Fates, risks
from ctxvet.views.savings import size_change
from ctxvet.widgets.lines import Line
from ctxvet.workflow.compact.propose import Preview, preview, set_pinned
from ctxvet.workflow.sessions.open_session import OpenSession

from .state import Choices, InspectorState, Store


class PlanEditor:
    """Changes the state's choices, keeps their preview up to date, and remembers the steps."""

    def __init__(self, page: Page, opened: OpenSession, store: Store) -> None:
        self._page, self._opened, self._store = page, opened, store
        self._undo: list[Choices] = []
        self._redo: list[Choices] = []

    def with_preview(self, earlier: InspectorState, state: InspectorState) -> InspectorState:
        """Returns the state with the preview of its choices. One that fails leaves none to approve."""
        choices, snapshot = state.choices, state.snapshot
        if choices.selector is None:
            return replace(state, preview=None)
        if state.preview and choices is earlier.choices and snapshot is earlier.snapshot and state.pins is earlier.pins:
            return state
        present = {item.id for item in snapshot.session.items}
        fates = {id: fate for id, fate in choices.fates.items() if id in present}
        with failures_shown(self._page):
            return replace(state, preview=preview(self._opened, snapshot, choices.selector, fates, state.preview))
        return replace(state, preview=None, choices=replace(choices, selector=None))

    def reload_pins(self) -> None:
        with failures_shown(self._page):
            if (pins := self._opened.notes.pins()) != self._store.state.pins:
                self._store.change(pins=pins)

    def toggle_pins(self, items: list[Item]) -> None:
        set_pinned(self._opened, items, not any(item.id in self._store.state.pins for item in items))
        self.reload_pins()

    def start(self, rule: Rule) -> None:
        self._choose(selector=self._default(rule))

    def stop(self) -> None:
        if self._store.state.preview:
            self._choose(selector=None)

    def adjust(self, steps: int) -> None:
        if selector := self._store.state.choices.selector:
            self._choose(selector=selector.adjusted(steps))

    def ask_for_rule(self) -> None:
        current = self._store.state.choices.selector
        assert current
        selectors = [current if rule is current.rule else self._default(rule) for rule in RULES.values()]

        def chosen(index: int | None) -> None:
            if index is not None:
                self._choose(selector=selectors[index])

        options = [[(str(selector), "")] for selector in selectors]
        self._page.ask(Choose("Rule", options, selectors.index(current)), chosen)

    def give(self, entries: Sequence[Entry], fate: Fate) -> None:
        state = self._store.state
        ids = [entry.item.id for entry in entries if can_clear(entry.item) and entry.item.id not in state.pins]
        if ids:
            fates = state.choices.fates | dict.fromkeys(ids, fate)
            self._choose(selector=state.choices.selector or self._default(RULES["none"]), fates=fates)
        elif entries:
            self._page.tell("That stays: it is pinned, cleared already, a summary, or sent by the client itself.")

    def toggle(self, entries: Sequence[Entry]) -> None:
        """Clears the entries, or keeps them. Of a selection that holds results, it takes only those."""
        state = self._store.state
        entries = [entry for entry in entries if entry.item.kind is Kind.TOOL_RESULT] or entries
        fates = Fates(state.pins, state.choices.fates, state.preview)
        is_cleared = any(fates.is_cleared(entry.item) for entry in entries)
        self.give(entries, Fate.SUMMARISE if is_cleared else Fate.ARCHIVE)

    def toggle_tool(self, tool: str) -> None:
        results = (entry for entry in self._store.state.snapshot.entries if entry.item.kind is Kind.TOOL_RESULT)
        self.toggle([entry for entry in results if entry.item.tool.name == tool])

    def undo(self) -> None:
        self._replay(self._undo, self._redo)

    def redo(self) -> None:
        self._replay(self._redo, self._undo)

    def export_rule(self) -> None:
        if selector := self._store.state.choices.selector:
            rule = context_management(selector, self._opened.workspace.settings.editing)
            text = json.dumps({"context_management": rule}, indent=2)
            self._page.print_on_exit(text)
            self._page.app.push_screen(ReaderScreen("The rule as a request to the API", text, "json"))

    def approve(self) -> None:
        from ctxvet.screens.approving import confirm_and_approve
        from ctxvet.workflow.compact.approve import approve_plan

        self.reload_pins()
        shown = self._store.state.preview
        if shown is None:
            return
        if shown.snapshot.call:
            self._page.tell("A past call can only be previewed.")
        elif not shown.result.changed:
            self._page.tell("Nothing would change.")
        else:
            confirm_and_approve(
                self._page,
                self._opened,
                f"Approve this {shown.strategy.title}?",
                _summary(shown),
                lambda: approve_plan(self._opened, shown.plan),
                self._after_approval,
                by_checkpoint=False,
            )

    def undo_approval(self, event_id: str) -> None:
        from ctxvet.screens.approving import carry_out
        from ctxvet.workflow.compact.undo import undo

        def answered(answer: str | None) -> None:
            if answer == "y":
                workspace = self._opened.workspace
                carry_out(self._page, self._opened, "Undoing", lambda: undo(workspace, event_id), self._after_approval)

        lines = [[("This leads back to the context from before the approval. Work done since is kept.", "")]]
        self._page.ask(Ask("Undo?", lines, ("y", "undo"), ("escape", "cancel")), answered)

    def _after_approval(self) -> None:
        self._store.change(choices=Choices(), approvals=self._store.state.approvals + 1)

    def _default(self, rule: Rule) -> Selector:
        return rule.default(self._opened.workspace.settings)

    def _choose(self, **changes: object) -> None:
        state = self._store.state
        if state.snapshot.session.partial:
            self._page.tell("Still reading the session.")
            return
        self._undo.append(state.choices)
        self._redo.clear()
        self._store.change(choices=replace(state.choices, **changes))

    def _replay(self, steps: list[Choices], opposite: list[Choices]) -> None:
        if steps:
            opposite.append(self._store.state.choices)
            self._store.change(choices=steps.pop())


def _summary(shown: Preview) -> list[Line]:
    result = shown.result
    lines = [size_change(result, shown.snapshot.ledger.measured)]
    if result.folded:
        lines.append([(f"{plural(len(result.lines), 'tool call')} folded. Search and recall still find them.", "")])
    if result.replaced or not result.folded:
        cleared = f"{plural(len(result.replaced), 'item')} cleared, {len(result.archived):,} of them archived."
        lines.append([(cleared, "")])
    return lines + [[(risk, "warn")] for risk in risks(shown)]
