"""One text on the whole screen."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.text import printable
from ctxvet.widgets.highlight import lines_around
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.rows import Rows

from .base import Page


class ReaderScreen(Page):
    """A pager with syntax colours."""

    BINDINGS: ClassVar[list[BindingType]] = [bind("reader.copy", "y", "Copy the text", "copy")]

    def __init__(self, title: str, text: str, file_name: str = "", find: str = "") -> None:
        """The first line that holds `find` is marked."""
        super().__init__()
        self.text, self._file_name, self._find = printable(text), file_name, find
        self.pager = Rows(title=printable(title), cursor=False).add_class("pager")

    def compose(self) -> ComposeResult:
        yield self.pager
        yield KeyBar()

    def on_rows_resized(self) -> None:
        width = self.pager.row_width
        self.background(
            "text",
            lambda: lines_around(self.text, self._file_name, width, self._find),
            lambda found: self.pager.show_lines(*found),
        )

    def action_copy(self) -> None:
        self.copy(self.text)
