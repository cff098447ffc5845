"""Session memory and pins: what outlives every compaction."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import TextArea

from ctxvet.store.notes import Content
from ctxvet.text import one_line, printable
from ctxvet.views.overview import identity
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.workflow.compact.landing import record_landings
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page, failures_shown
from .dialogs import Ask
from .panes import Block, Outline, TitleBar
from .reader import ReaderScreen

_RECHECK_SECONDS = 1


class MemoryScreen(Page):
    """An editor of the notes over a list of the pins. An approval or a command may change either meanwhile."""

    HELP_TEXT = (
        "These notes are kept apart from the transcript, for this session and all that continue it. Each approved "
        "checkpoint adds its rules and decisions, and whatever a later one lacks is added after it. A pin stays "
        "word for word in the context until you retire it."
    )
    AUTO_FOCUS = "#pins"
    BINDINGS: ClassVar[list[BindingType]] = [
        # Before the keys that are typed ahead.
        bind("memory.edit", "e", "Edit the notes; they are saved as you type", "edit notes", priority=True),
        bind("memory.retire", "x,delete", "Retire this pin", "retire pin"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened, self.notes = opened, opened.notes
        self._seen = printable(self.notes.memory())  # the editor's text when it was last loaded or saved
        self._pins: dict[str, str] = {}
        self._trouble = ""
        hint = "No notes yet. Approving a checkpoint adds its rules and decisions, and you can write your own."
        self.editor = TextArea(self._seen, placeholder=hint, highlight_cursor_line=False)
        self.editor.border_title = "Session memory"
        self.pins = Outline[str]("pins", "Pins", "Nothing is pinned. Pin a message in the inspector.")
        self.keybar = KeyBar()

    def compose(self) -> ComposeResult:
        title = TitleBar("Memory")
        title.show_title(identity(self.opened.snapshot))
        yield from (title, self.editor, self.pins, self.keybar)

    def on_mount(self) -> None:
        workspace, lineage = self.opened.workspace, self.opened.snapshot.session.lineage
        self.background("landings", lambda: record_landings(workspace, lineage), lambda _: self._recheck())
        self._recheck()
        self.set_interval(_RECHECK_SECONDS, self._recheck)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("edit", "retire"):
            return self.focused is not self.editor and (action == "edit" or bool(self._pins))
        return True

    def on_descendant_focus(self) -> None:
        self.keybar.rename("app.back", "done (saved as you type)" if self.editor.has_focus else "back")

    def _recheck(self) -> None:
        seen = self._seen
        self.background("notes", self.notes.read, lambda notes: self._show(notes, seen), self._complain_once)

    def _complain_once(self, message: str) -> None:
        if message != self._trouble:
            self._trouble = message
            self.complain(message)

    def _show(self, notes: Content, seen: str) -> None:
        if self.editor.text == self._seen == seen:  # else they were read before the latest keys were saved
            self._load(notes.memory)
        self._show_pins(notes.pins)

    def _show_pins(self, pins: dict[str, str]) -> None:
        if pins != self._pins:
            self._pins, sign = pins, [("◆ ", "accent")]
            self.pins.show_blocks([Block([(one_line(text, 600), "")], sign, id, 2) for id, text in pins.items()])
            self.keybar.rename("list.choose", "read pin" if pins else "")
            self.refresh_bindings()

    def _load(self, memory: str) -> None:
        """The cursor stays on its line of text, wherever that has moved."""
        self._seen = printable(memory)
        if self._seen == self.editor.text:
            return
        row, column = self.editor.cursor_location
        line, lines = self.editor.document.get_line(row), self._seen.split("\n")
        same = [number for number, other in enumerate(lines) if other == line]
        with self.editor.prevent(TextArea.Changed):
            self.editor.load_text(self._seen)
        self.editor.move_cursor((min(same, key=lambda number: abs(number - row), default=row), column))

    def on_text_area_changed(self) -> None:
        with failures_shown(self):
            self._save()

    def _save(self) -> None:
        if self.editor.text != self._seen:
            self._load(self.notes.edit_memory(self._seen, self.editor.text))

    def action_edit(self) -> None:
        self.set_focus(self.editor)

    def on_outline_opened(self) -> None:
        if self.pins.subject:
            self.app.push_screen(ReaderScreen("Pinned", self._pins[self.pins.subject]))

    def action_retire(self) -> None:
        if not (id := self.pins.subject):
            return

        def answered(answer: str | None) -> None:
            if answer == "y":
                self.cancel("notes")
                self._show_pins(self.notes.unpin([id]).pins)

        lines = [[(one_line(self._pins[id], 300), "")], [], [("The next checkpoint need not keep it.", "muted")]]
        self.ask(Ask("Retire this pin?", lines, ("y", "retire"), ("escape", "keep it")), answered)

    def action_back(self) -> None:
        if self.focused is self.editor:
            self.set_focus(self.pins)
        else:
            super().action_back()
