"""Small questions, asked over the screen that needs the answer."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from ctxvet.text import one_line, printable
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, wrap
from ctxvet.widgets.rows import Rows

from .base import SafeScreen

Answer = TypeVar("Answer")


class Modal(ModalScreen[Answer | None], SafeScreen[Answer | None]):
    """Answers None when it is cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]


class Ask(Modal[str]):
    """Shows lines, and answers with the key that was pressed, of those offered."""

    def __init__(self, title: str, lines: Sequence[Line], *keys: tuple[str, str]) -> None:
        super().__init__()
        self._title, self._keys = one_line(title), keys
        self.lines = lines

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog"):
            yield Rows(title=self._title, cursor=False).add_class("pager")
            yield KeyBar()

    def on_mount(self) -> None:
        self.query_one(KeyBar).show_keys(*self._keys)
        self.show_lines(self.lines)

    def on_resize(self) -> None:
        self.show_lines(self.lines)

    def show_lines(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        safe = ([(printable(text), tone) for text, tone in line] for line in lines)
        rows = [row for line in safe for row in wrap(line, min(self.app.size.width, 80) - 7)]
        self.query_one(Rows).styles.height = min(len(rows) + 2, self.app.size.height - 1)
        self.query_one(Rows).show_lines(rows)

    def on_key(self, event: events.Key) -> None:
        if event.key != "escape" and event.key in dict(self._keys):
            event.stop()
            self.dismiss(event.key)


class Busy(Ask):
    """Stands in the way of every key while something is written, so that it is neither repeated nor missed."""

    def __init__(self, title: str) -> None:
        super().__init__(title, [[("Writing…", "muted")]])
        self.then_quit = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "dismiss"


class Choose(Modal[int]):
    """Answers with the index of an option."""

    def __init__(self, title: str, options: list[Line], index: int = 0) -> None:
        super().__init__()
        self._title, self._options, self._index = title, options, index

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog"):
            yield Rows(title=self._title)
            yield KeyBar()

    def on_mount(self) -> None:
        rows = self.query_one(Rows)
        rows.styles.height = min(len(self._options) + 2, self.app.size.height - 2)
        rows.show_lines(self._options, self._index)
        self.query_one(KeyBar).show_keys(("enter", "choose"), ("escape", "cancel"))

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        self.dismiss(message.index)


class Prompt(Modal[str]):
    """Answers with a line of text."""

    def __init__(self, title: str, value: str = "", hint: str = "") -> None:
        super().__init__()
        self._input = Input(value, placeholder=hint)
        self._input.border_title = title

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog"):
            yield self._input

    def on_mount(self) -> None:
        self.set_focus(self._input)  # It must be at once, for what is typed ahead.

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self.dismiss(message.value)
