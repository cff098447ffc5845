"""The command palette: any action of the screen, or a theme, found by name."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input

from ctxvet.widgets.lines import spread
from ctxvet.widgets.rows import Rows

from .base import Page
from .dialogs import Dialog
from .help import described_bindings


class Command(NamedTuple):
    name: str
    keys: str
    run: Callable[[], object]


class Commands(Dialog[Command]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("down", "move(1)"), Binding("up", "move(-1)")]

    def __init__(self, page: Page) -> None:
        super().__init__()
        app = page.app
        self._all = self._found = [
            *(
                Command(binding.description, keys, partial(page.run_action, binding.action))
                for keys, binding in described_bindings(page, own_only=True)
            ),
            Command("Quit", "ctrl+q", app.action_quit),
            *(Command(f"Theme: {name}", "", partial(setattr, app, "theme", name)) for name in app.available_themes),
        ]
        self._input, self._rows = Input(placeholder="Find a command"), Rows("commands", empty="No command matches.")
        self._rows.can_focus = False

    def compose(self) -> ComposeResult:
        yield Vertical(self._input, self._rows, id="dialog")

    def on_mount(self) -> None:
        self.set_focus(self._input)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        words = self._input.value.casefold().split()
        self._found = found = [each for each in self._all if all(word in each.name.casefold() for word in words)]
        self._rows.show(
            len(found), lambda row, width: spread([(found[row].name, "")], [(found[row].keys, "bold accent")], width), 0
        )

    def action_move(self, step: int) -> None:
        self._rows.action_move(step)

    def on_input_submitted(self) -> None:
        if self._found:
            self.dismiss(self._found[self._rows.index])

    def on_rows_chosen(self) -> None:
        self.on_input_submitted()
