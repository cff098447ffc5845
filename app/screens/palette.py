"""The command palette. Textual's own searches in a worker, and ends the app when it is closed twice or too soon."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input

from ctxvet.widgets.keybar import commands
from ctxvet.widgets.lines import Line, spread
from ctxvet.widgets.rows import Rows

from .base import Page
from .dialogs import Modal


class PaletteEntry(NamedTuple):
    """A command of the page, or a theme."""

    name: str
    keys: str
    run: Callable[[], object]


class Palette(Modal[PaletteEntry]):
    """Answers with the choice that was found by name."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("down", "move(1)"), Binding("up", "move(-1)")]

    def __init__(self, page: Page) -> None:
        super().__init__()
        app = page.app
        self._choices = [
            PaletteEntry(
                each.binding.tooltip, " ".join(each.keys), partial(app.run_action, each.binding.action, each.node)
            )
            for each in commands(page)
            if not each.id.startswith(("list.", "app.palette"))
        ]
        self._choices += [
            PaletteEntry(f"Theme: {name}", "", partial(setattr, app, "theme", name)) for name in app.available_themes
        ]
        self._found = self._choices
        self._input, self._rows = Input(placeholder="Find a command"), Rows("commands", empty="No command matches.")
        self._rows.can_focus = False

    def compose(self) -> ComposeResult:
        yield Vertical(self._input, self._rows, id="dialog")

    def on_mount(self) -> None:
        self.set_focus(self._input)  # It must be at once, for what is typed ahead.
        self.on_input_changed()

    def on_input_changed(self) -> None:
        def draw(row: int, width: int) -> Line:
            return spread([(found[row].name, "")], [(found[row].keys, "bold accent")], width)

        words = self._input.value.casefold().split()
        self._found = found = [
            choice for choice in self._choices if all(word in choice.name.casefold() for word in words)
        ]
        self._rows.show(len(found), draw, 0)

    def action_move(self, step: int) -> None:
        self._rows.action_move(step)

    def on_input_submitted(self) -> None:
        if self._found:
            self.dismiss(self._found[self._rows.index])

    def on_rows_chosen(self) -> None:
        self.on_input_submitted()
