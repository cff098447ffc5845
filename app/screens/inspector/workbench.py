"""The micro-compact workbench: a rule, the person's own choices and pins, their preview, and its approval."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.entries import Entry
from ctxvet.screens.base import Page, failures_shown
from ctxvet.session.items import Item, Kind
from ctxvet.text import plural
from ctxvet.views.inspector.messages import Verdicts
from ctxvet.widgets.lines import Line
from ctxvet.workflow.sessions.open_session import OpenSession

from .state import Choices, State, Store

if TYPE_CHECKING:
    from ctxvet.compaction.strategies.strategy import Selector
    from ctxvet.workflow.compact.propose import Preview


class Step(Struct, frozen=True):
    """What undo or redo does. Of the pins it holds only its own change, since others write them too."""

    selector: "Selector | None"
    fates: dict[str, Fate]
    pin: dict[str, str] = {}
    unpin: tuple[str, ...] = ()


def with_preview(page: Page, opened: OpenSession, earlier: State, state: State) -> State:
    """The state with the preview that follows from its choices. One that fails leaves none to approve."""
    choices, snapshot = state.choices, state.snapshot
    if choices.selector is None:
        return replace(state, preview=None) if state.preview else state
    if state.preview and choices is earlier.choices and snapshot is earlier.snapshot:
        return state
    from ctxvet.workflow.compact.propose import preview

    present = {item.id for item in snapshot.session.items}
    fates = {id: fate for id, fate in choices.fates.items() if id in present}
    with failures_shown(page):
        return replace(state, preview=preview(opened, snapshot, choices.selector, fates, state.preview))
    return replace(state, preview=None, choices=replace(choices, selector=None))


class Workbench:
    """Changes the state's choices, and remembers the steps."""

    def __init__(self, page: Page, opened: OpenSession, store: Store) -> None:
        self._page, self._opened, self._store = page, opened, store
        self._undo: list[Step] = []
        self._redo: list[Step] = []

    @property
    def _choices(self) -> Choices:
        return self._store.state.choices

    def reload_pins(self) -> None:
        with failures_shown(self._page):
            if (pins := self._opened.notes.pins()) != self._choices.pins:
                self._store.change(choices=replace(self._choices, pins=pins))

    def start(self, rule: str) -> None:
        if self._is_read_whole():
            self._choose(self._default(rule), self._choices.fates)

    def stop(self) -> None:
        self._choose(None, self._choices.fates)

    def adjust(self, steps: int) -> None:
        if selector := self._choices.selector:
            self._choose(selector.adjusted(steps), self._choices.fates)

    def ask_for_rule(self) -> None:
        from ctxvet.compaction.strategies.registry import RULES
        from ctxvet.screens.dialogs import Choose

        if (current := self._choices.selector) is None:
            return
        selectors = [current if rule is current.rule else self._default(key) for key, rule in RULES.items()]

        def chosen(index: int | None) -> None:
            if index is not None:
                self._choose(selectors[index], self._choices.fates)

        options: list[Line] = [[(str(selector), "")] for selector in selectors]
        self._page.ask(Choose("Clear", options, selectors.index(current)), chosen)

    def give(self, entries: Sequence[Entry], fate: Fate) -> None:
        from ctxvet.compaction.apply import can_clear

        if not entries or not self._is_read_whole():
            return
        choices = self._choices
        ids = [entry.item.id for entry in entries if can_clear(entry.item) and entry.item.id not in choices.pins]
        if ids:
            self._choose(choices.selector or self._default("none"), choices.fates | dict.fromkeys(ids, fate))
        else:
            self._page.tell("That stays: it is pinned, cleared already, a summary, or sent by the client itself.")

    def toggle(self, entries: Sequence[Entry]) -> None:
        """Of a selection that holds results, only those."""
        entries = [entry for entry in entries if entry.item.kind is Kind.TOOL_RESULT] or entries
        verdicts = Verdicts(self._choices.pins, self._choices.fates, self._store.state.preview)
        is_cleared = any(verdicts.is_cleared(entry.item) for entry in entries)
        self.give(entries, Fate.SUMMARISE if is_cleared else Fate.ARCHIVE)

    def toggle_tool(self, tool: str) -> None:
        results = (entry for entry in self._store.state.snapshot.entries if entry.item.kind is Kind.TOOL_RESULT)
        self.toggle([entry for entry in results if entry.item.tool.name == tool])

    def toggle_pins(self, items: list[Item]) -> None:
        self.set_pins(items, pinned=not any(item.id in self._choices.pins for item in items))

    def set_pins(self, items: list[Item], pinned: bool) -> None:
        from ctxvet.workflow.compact.propose import set_pinned

        before = self._opened.notes.pins()
        set_pinned(self._opened, items, pinned)
        self._remember(self._adopt(self._choices.selector, self._choices.fates, before, [item.id for item in items]))

    def undo(self) -> None:
        self._replay(self._undo, self._redo)

    def redo(self) -> None:
        self._replay(self._redo, self._undo)

    def export_rule(self) -> None:
        from ctxvet.compaction.strategies.api_editing import context_management
        from ctxvet.screens.reader import ReaderScreen

        if selector := self._choices.selector:
            rule = context_management(selector, self._opened.workspace.settings.editing)
            text = json.dumps({"context_management": rule}, indent=2)
            self._page.app.push_screen(ReaderScreen("The rule as a request to the API", text, "json", exports=True))

    def approve(self) -> None:
        from ctxvet.screens.approving import confirm_and_approve
        from ctxvet.workflow.compact.approve import approve_plan

        self.reload_pins()
        preview = self._store.state.preview
        if preview is None:
            return
        if preview.snapshot.call:
            self._page.tell("A past call can only be previewed.")
        elif not preview.result.changed:
            self._page.tell("Nothing would be cleared.")
        else:
            confirm_and_approve(
                self._page,
                self._opened,
                "Approve this micro-compact?",
                _summary(preview),
                lambda: approve_plan(self._opened, preview.plan),
                lambda: self._choose(None, {}),
            )

    def _default(self, rule: str) -> "Selector":
        from ctxvet.compaction.strategies.registry import RULES

        return RULES["fold" if rule == "deep" else rule].default(self._opened.workspace.settings)

    def _is_read_whole(self) -> bool:
        is_partial = self._store.state.snapshot.session.partial
        if is_partial:
            self._page.tell("Still reading the session.")
        return not is_partial

    def _choose(self, selector: "Selector | None", fates: dict[str, Fate]) -> None:
        self._remember(Step(self._choices.selector, self._choices.fates))
        self._store.change(choices=replace(self._choices, selector=selector, fates=fates))

    def _remember(self, way_back: Step) -> None:
        self._undo.append(way_back)
        self._redo.clear()

    def _replay(self, steps: list[Step], opposite: list[Step]) -> None:
        if not steps:
            return
        step, notes = steps[-1], self._opened.notes
        before = notes.pins()
        if step.pin or step.unpin:
            notes.update(lambda content: replace(content, pins=_changed(content.pins, step)))
        steps.pop()
        opposite.append(self._adopt(step.selector, step.fates, before, [*step.pin, *step.unpin]))

    def _adopt(
        self, selector: "Selector | None", fates: dict[str, Fate], pins_before: dict[str, str], touched: list[str]
    ) -> Step:
        """Take on the stored pins. Returns the step that reverses what became of those that were `touched`."""
        pins = self._opened.notes.pins()
        removed = {id: pins_before[id] for id in touched if id in pins_before and id not in pins}
        added = tuple(id for id in touched if id in pins and id not in pins_before)
        way_back = Step(self._choices.selector, self._choices.fates, removed, added)
        self._store.change(choices=Choices(selector, fates, pins))
        return way_back


def _changed(pins: dict[str, str], step: Step) -> dict[str, str]:
    return {id: text for id, text in pins.items() if id not in step.unpin} | step.pin


def _summary(preview: "Preview") -> list[Line]:
    from ctxvet.views.inspector.sidebar import risks
    from ctxvet.views.savings import size_change

    result = preview.result
    lines = [size_change(result, preview.snapshot.ledger.measured)]
    if result.folded:
        lines.append([(f"{plural(len(result.lines), 'tool call')} folded. Search and recall still find them.", "")])
    if result.replaced or not result.folded:
        lines.append(
            [(f"{plural(len(result.replaced), 'item')} cleared, {len(result.archived):,} of them archived.", "")]
        )
    return lines + [[(risk, "warn")] for risk in risks(preview)]
