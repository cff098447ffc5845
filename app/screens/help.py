"""The help of a screen: what it is for, its keys, and the words that the app uses."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.widgets.keybar import KeyBar, bind, commands
from ctxvet.widgets.lines import Line, clip, wrap
from ctxvet.widgets.rows import Rows

from .base import Page
from .glossary import GLOSSARY

_MARGIN = 18
_WIDEST_TEXT = 100
_TWO_COLUMNS_FROM = 130
_GAP = 4


class HelpScreen(Page):
    """Made from the bindings that apply on the screen that asked for it."""

    BINDINGS: ClassVar[list[BindingType]] = [bind("help.glossary", "g", "Go to the glossary", "glossary")]

    def __init__(self, about: Page) -> None:
        super().__init__()
        self._text = about.HELP_TEXT
        self._commands = commands(about)
        self._glossary_row = 0
        self.pager = Rows(title="Help", cursor=False).add_class("pager")
        self.keybar = KeyBar()

    def compose(self) -> ComposeResult:
        yield from (self.pager, self.keybar)

    def on_mount(self) -> None:
        self.keybar.rename("app.help", "")

    def on_rows_resized(self) -> None:
        in_columns = self.pager.row_width >= _TWO_COLUMNS_FROM
        width = min((self.pager.row_width - _GAP) // 2 if in_columns else self.pager.row_width, _WIDEST_TEXT)
        about, glossary = list(self._screen_lines(width)), list(_glossary_lines(width))
        beside: list[Line] = [
            clip(left or [], width + _GAP) + (right or []) for left, right in zip_longest(about, glossary)
        ]
        self._glossary_row = 0 if in_columns else len(about) + 1
        self.pager.show_lines(beside if in_columns else [*about, [], *glossary])

    def action_glossary(self) -> None:
        self.pager.scroll_to(y=self._glossary_row, animate=False)

    def _screen_lines(self, width: int) -> Iterator[Line]:
        for paragraph in self._text.splitlines():
            yield from wrap([(paragraph, "")], width)
            yield []
        yield [("Keys", "bold"), ("  each with its id for [keys] in the config", "muted")]
        for command in self._commands:
            meaning = [(command.binding.tooltip, ""), (f"  {command.id}", "faint")]
            yield from _defined(" ".join(command.keys), meaning, width)


def _glossary_lines(width: int) -> Iterator[Line]:
    yield [("Glossary", "bold"), ("  taught by: ctxvet demo --lesson", "muted")]
    for word, meaning in GLOSSARY.items():
        yield from _defined(word, [(meaning, "")], width)


def _defined(term: str, meaning: Line, width: int) -> Iterator[Line]:
    for number, row in enumerate(wrap(meaning, width - _MARGIN)):
        yield [(f"{'' if number else term:>{_MARGIN - 2}}  ", "bold accent"), *row]
