"""The micro-compact workbench: rules, fates and pins over the browser's list."""

import json
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct
from msgspec.structs import replace
from textual.binding import Binding, BindingType

from ctxvet.compaction.plan import Fate
from ctxvet.ledger.cache import Prices
from ctxvet.ledger.entries import Entry, by_layer
from ctxvet.screens.base import failures_shown
from ctxvet.session.items import Kind
from ctxvet.text import plural
from ctxvet.views import overview
from ctxvet.views.items import NO_NOTE, item_row
from ctxvet.widgets.lines import Line, spread, width_of, wrap
from ctxvet.workflow.sessions.open_session import OpenSession

from .browser import Browser
from .sidebar import SideRow, heading, pairs

if TYPE_CHECKING:
    from ctxvet.compaction.selection import Selector
    from ctxvet.workflow.compact.preview import Preview

_IN_PREVIEW = frozenset({"rule", "adjust", "approve", "toggle_tool", "export"})


class Choices(Struct, frozen=True):
    """All that undo and redo move between."""

    selector: "Selector | None"
    fates: dict[str, Fate]
    pins: dict[str, str]


class Workbench(Browser):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "micro", "Preview micro-compact, or stop"),
        Binding("w", "rule", "Choose which rule selects results"),
        Binding("plus,equals_sign", "adjust(1)", "Raise the rule's number"),
        Binding("minus", "adjust(-1)", "Lower the rule's number"),
        Binding("space", "toggle_marked", "Clear or keep the selection"),
        Binding("T", "toggle_tool", "Clear or keep every result of this tool"),
        Binding("p,1", "pin", "Pin: keep verbatim through every compaction"),
        Binding("2", "fate('summarise')", "Fate: keep until a checkpoint summarises it"),
        Binding("3", "fate('archive')", "Fate: archive, leaving a reference"),
        Binding("4", "fate('drop')", "Fate: drop"),
        Binding("u", "undo", "Undo a choice"),
        Binding("U,ctrl+r", "redo", "Redo a choice"),
        Binding("x", "export", "Export the API rule as context_management JSON"),
        Binding("a", "approve", "Approve the micro-compact"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__(opened)
        self.choices = Choices(None, {}, {})
        self.preview: Preview | None = None
        self.prices: Prices | None = None
        self._previewed = self.choices
        self._dropped: set[str] = set()
        self._undo: list[Choices] = []
        self._redo: list[Choices] = []

    def on_mount(self) -> None:
        self.reload_pins()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "export":
            return bool(self.preview and self.preview.selector.rule.is_the_apis)
        return self.preview is not None or action not in _IN_PREVIEW

    def draw(self) -> None:
        selector = self.choices.selector
        if selector is None:
            self.preview = None
        elif not self.preview or self.preview.snapshot is not self.snapshot or self._previewed is not self.choices:
            from ctxvet.workflow.compact.preview import preview

            present = {item.id for item in self.snapshot.session.items}
            fates = {id: fate for id, fate in self.choices.fates.items() if id in present}
            earlier, self.preview = self.preview, None  # a preview that fails must not leave an old one to approve
            with failures_shown(self):
                self.preview = preview(self.opened, self.snapshot, selector, fates, earlier)
                self._dropped = {entry.item.id for entry in self.preview.result.removed}
            if not self.preview:
                self.choices = replace(self.choices, selector=None)
        self._previewed = self.choices
        self.side.set_title("Micro-compact" if self.preview else "Layers")
        super().draw()

    def gauge_lines(self, width: int) -> list[Line]:
        if not self.preview:
            return super().gauge_lines(width)
        from ctxvet.views.savings import size_change

        result, snapshot = self.preview.result, self.snapshot
        line = [(" PREVIEW ", "bold reverse ok"), (" ", ""), *size_change(result, snapshot.ledger.measured)]
        notes = (
            "the client never does this itself: nothing changes until you approve",
            "only if you approve",
        )
        note = next((note for note in notes if width_of(line) + len(note) + 2 <= width), "")
        drawn = overview.gauge(by_layer(result.entries), snapshot.thresholds, width, result.freed)
        return [spread(line, [(note, "muted")], width), *drawn]

    def _fate(self, entry: Entry) -> Fate | None:
        if entry.item.id in self.choices.pins:
            return Fate.VERBATIM
        if self.preview and entry.item.id in self._dropped:
            return Fate.DROP
        return (self.preview.plan.fates if self.preview else self.choices.fates).get(entry.item.id)

    def _is_cleared(self, entry: Entry) -> bool:
        return self._fate(entry) in (Fate.ARCHIVE, Fate.DROP)

    def entry_row(self, entry: Entry, width: int) -> Line:
        fate, note, note_width = self._fate(entry), NO_NOTE, 0
        if self.preview:
            from ctxvet.views.savings import verdict_note

            id = entry.item.id
            note = verdict_note(self._is_cleared(entry), self.preview.reasons.get(id), self.preview.flags.get(id))
            if id in self._dropped and id not in self.preview.plan.fates:
                note = ("follows an edit", "muted")
            # A narrow list has room for a warning sign only; the detail pane has the words.
            note_width = 21 if width >= 80 else 2
            note = note if width >= 80 else (note[0][0], note[1]) if note[1] != "muted" else NO_NOTE
        return item_row(entry, width, self.largest, self.snapshot.session.cwd, fate, note, note_width)

    def detail_notes(self, entry: Entry) -> list[Line]:
        if not self.preview or not (reason := self.preview.reasons.get(entry.item.id)):
            return super().detail_notes(entry)
        verdict = [("Cleared" if self._is_cleared(entry) else "Kept", "bold"), (f": {reason}", "")]
        if (flag := self.preview.flags.get(entry.item.id)) and flag.value != reason.value:
            verdict.append((f" · {'risky' if flag.risky else 'safe'} to clear: {flag}", "warn" if flag.risky else "ok"))
        return [verdict, *super().detail_notes(entry)]

    def side_rows(self, width: int, height: int) -> list[SideRow]:
        if not self.preview:
            return super().side_rows(width, height)
        from ctxvet.views.savings import totals

        shown = self.preview
        rows = [SideRow(line, "rule") for line in wrap([(str(shown.selector), "bold")], width)]
        rows += pairs(totals(shown.result, shown.savings(self.prices)), width)
        if risks := self._risks():
            rows.append(heading("Risky clears", width))
            rows += [SideRow(line) for risk in risks for line in wrap([(risk, "warn")], width)]
        return [*rows, heading("Layers now", width), *super().side_rows(width, height)]

    def _risks(self) -> list[str]:
        assert self.preview
        flags = [flag for item in self.preview.cleared if (flag := self.preview.flags.get(item.id)) and flag.risky]
        return [f"! {plural(flags.count(flag), 'result')}: {flag}" for flag in dict.fromkeys(flags)]

    def _choose(self, choices: Choices) -> None:
        self._undo.append(self.choices)
        self._redo.clear()
        self._adopt(choices)

    def _adopt(self, choices: Choices) -> None:
        if choices.pins != self.choices.pins:  # only the difference: a command may have pinned more since
            stored = {id: text for id, text in self.opened.notes.pins().items() if id not in self.choices.pins}
            self.opened.notes.save_pins(stored | choices.pins)
        self.choices = choices
        self.draw()

    def reload_pins(self) -> None:
        with failures_shown(self):
            self.choices = replace(self.choices, pins=self.opened.notes.pins())
        self.draw()

    def _default(self, rule: str) -> "Selector":
        from ctxvet.compaction.selection import Rule, Selector

        return Selector.default(Rule(rule), self.opened.workspace.settings)

    def action_micro(self) -> None:
        if self.snapshot.session.partial and not self.preview:
            self.tell("Still reading the session.")
            return
        self._choose(replace(self.choices, selector=None if self.preview else self._default("last")))
        top = self.messages.scroll_offset.y
        in_view = (row for row in self.rows[top : top + self.messages.size.height] if isinstance(row, Entry))
        if (
            self.preview
            and self.preview.cleared
            and not any(row.item.id in self.preview.result.texts for row in in_view)
        ):
            self.jump_to(self.preview.cleared[-1].id)

    def action_rule(self) -> None:
        from ctxvet.compaction.selection import Rule
        from ctxvet.screens.dialogs import Choose

        assert self.preview
        current = self.preview.selector
        selectors = [current if rule is current.rule else self._default(rule) for rule in Rule]

        def chosen(index: int | None) -> None:
            if index is not None:
                self._choose(replace(self.choices, selector=selectors[index]))

        options: list[Line] = [[(str(selector), "")] for selector in selectors]
        self.app.push_screen(Choose("Clear", options, selectors.index(current)), chosen)

    def action_adjust(self, steps: int) -> None:
        assert self.preview
        self._choose(replace(self.choices, selector=self.preview.selector.adjusted(steps)))

    def _give(self, entries: list[Entry], fate: Fate) -> None:
        from ctxvet.compaction.apply import can_clear

        ids = [entry.item.id for entry in entries if can_clear(entry.item) and entry.item.id not in self.choices.pins]
        if self.snapshot.session.partial:
            self.tell("Still reading the session.")
            return
        if not ids:
            self.tell("That stays: it is pinned, cleared already, a summary, or sent by the client itself.")
            return
        fates = self.choices.fates | dict.fromkeys(ids, fate)
        self._choose(replace(self.choices, selector=self.choices.selector or self._default("none"), fates=fates))

    def _toggle(self, entries: list[Entry]) -> None:
        self._give(entries, Fate.SUMMARISE if any(map(self._is_cleared, entries)) else Fate.ARCHIVE)

    def action_toggle_marked(self) -> None:
        results = [entry for entry in self.marked if entry.item.kind is Kind.TOOL_RESULT]
        self._toggle(results or self.marked)

    def action_toggle_tool(self) -> None:
        tool = self.entry.item.label if self.entry else ""
        self._toggle([e for e in self.snapshot.entries if e.item.kind is Kind.TOOL_RESULT and e.item.label == tool])

    def action_fate(self, fate: str) -> None:
        self._give(self.marked, Fate(fate))

    def action_pin(self) -> None:
        from ctxvet.workflow.compact.preview import set_pinned

        items = [entry.item for entry in self.marked]
        set_pinned(self.opened, items, not any(item.id in self.choices.pins for item in items))
        self._choose(replace(self.choices, pins=self.opened.notes.pins()))

    def action_undo(self) -> None:
        if self._undo:
            self._redo.append(self.choices)
            self._adopt(self._undo.pop())

    def action_redo(self) -> None:
        if self._redo:
            self._undo.append(self.choices)
            self._adopt(self._redo.pop())

    def action_export(self) -> None:
        from ctxvet.compaction.selection import context_management
        from ctxvet.screens.reader import ReaderScreen

        assert self.preview
        rule = context_management(self.preview.selector, self.opened.workspace.settings.editing)
        text = json.dumps({"context_management": rule}, indent=2)
        self.app.push_screen(ReaderScreen("For beta context-management-2025-06-27", text, "json", exports=True))

    def action_approve(self) -> None:
        from ctxvet.screens.approving import confirm_and_approve
        from ctxvet.views.savings import size_change
        from ctxvet.workflow.compact.approval import approve_micro

        shown = self.preview
        assert shown
        if self.snapshot.call or not shown.result.changed:
            self.tell("A past call can only be previewed." if self.snapshot.call else "Nothing would be cleared.")
            return
        result = shown.result
        summary: list[Line] = [
            size_change(result, self.snapshot.ledger.measured),
            [
                (
                    f"{plural(len(result.replaced), 'item')} cleared, {len(result.archived):,} of them archived.",
                    "",
                )
            ],
            *([(risk, "warn")] for risk in self._risks()),
        ]
        confirm_and_approve(
            self,
            self.opened,
            "Approve this micro-compact?",
            summary,
            lambda: approve_micro(self.opened, shown.plan),
            lambda: self._choose(replace(self.choices, selector=None, fates={})),
        )

    def step_back(self) -> bool:
        if super().step_back():
            return True
        if previewing := self.preview is not None:
            self.action_micro()
        return previewing
