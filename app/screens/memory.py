"""Session memory and pins: what outlives every compaction."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from ctxvet.text import one_line, printable
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page, failures_shown
from .dialogs import Ask
from .reader import ReaderScreen


class MemoryScreen(Page):
    HELP_TEXT = (
        "These notes are kept apart from the transcript, for this session and all that continue it. Each approved "
        "checkpoint adds its rules and decisions, and whatever a later one lacks is injected after it. A pin stays "
        "verbatim in the context until you retire it."
    )
    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e", "edit", "Edit the notes", priority=True),
        Binding("x,delete", "retire", "Retire this pin"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.notes = opened.notes
        self._saved = printable(self.notes.memory())
        self._pinned: list[tuple[str, str]] = []
        hint = "No notes yet. Approving a checkpoint adds its rules and decisions; e lets you write your own."
        self.editor = TextArea(self._saved, placeholder=hint)
        self.editor.border_title = "Session memory"
        self.pins = Rows("checklist", "Pins", empty="Nothing is pinned. In the inspector, p pins a message.")

    def compose(self) -> ComposeResult:
        yield from (self.editor, self.pins.add_class("across"), KeyBar())

    def on_mount(self) -> None:
        keys = ("e", "edit (saved as you type)"), ("x", "retire pin"), ("enter", "read pin"), ("escape", "back")
        self.query_one(KeyBar).show_keys(*keys, ("?", "help"))
        with failures_shown(self):
            self._show_pins()

    def _show_pins(self) -> None:
        self._pinned = list(self.notes.pins().items())
        self.pins.show_lines([[("◆ ", "accent"), (one_line(text, 300), "")] for _, text in self._pinned])

    async def on_text_area_changed(self) -> None:
        await self.run_action("save")

    def action_save(self) -> None:
        if self.editor.text != self._saved:
            self.notes.save_memory(self.editor.text)
            self._saved = self.editor.text

    def action_edit(self) -> None:
        self.set_focus(self.editor)

    def action_retire(self) -> None:
        if not self._pinned:
            return
        retired, words = self._pinned[self.pins.index]

        def answered(answer: str | None) -> None:
            if answer == "y":
                self.notes.save_pins({id: text for id, text in self.notes.pins().items() if id != retired})
                self._show_pins()

        lines = [[(one_line(words, 300), "")], [], [("The next checkpoint need not keep it.", "muted")]]
        self.ask(Ask("Retire this pin?", lines, ("y", "retire"), ("escape", "keep it")), answered)

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        if self._pinned:
            self.app.push_screen(ReaderScreen("Pinned", self._pinned[message.index][1]))

    def action_back(self) -> None:
        self.pins.focus() if self.editor.has_focus else super().action_back()
