"""The help of a screen: what it is for, its keys, and the words that the app uses."""

from collections.abc import Iterator

from textual.app import ComposeResult

from ctxvet.widgets.keybar import KeyBar, commands
from ctxvet.widgets.lines import Line, clip, wrap
from ctxvet.widgets.rows import Rows

from .base import Page
from .glossary import GLOSSARY

_MARGIN = 18
_WIDEST_TEXT = 100
_GAP = 4


class HelpScreen(Page):
    """Made from the bindings that apply on the screen that asked for it."""

    def __init__(self, about: Page) -> None:
        super().__init__()
        self._text = about.HELP_TEXT
        self._commands = commands(about)

    def compose(self) -> ComposeResult:
        yield Rows(title="Help · the glossary follows the keys", cursor=False).add_class("pager")
        yield KeyBar()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "help"

    def on_rows_resized(self, message: Rows.Resized) -> None:
        width = message.rows.row_width
        if width < 150:
            width = min(width, _WIDEST_TEXT)
            message.rows.show_lines([*self._screen_lines(width), [], *_glossary_lines(width)])
            return
        column = min((width - _GAP) // 2, _WIDEST_TEXT)
        left, right = list(self._screen_lines(column)), list(_glossary_lines(column))
        rows = [clip(line, column + _GAP) for line in left] + [clip([], column + _GAP)] * (len(right) - len(left))
        message.rows.set_title("Help")
        message.rows.show_lines([row + (right[n] if n < len(right) else []) for n, row in enumerate(rows)])

    def _screen_lines(self, width: int) -> Iterator[Line]:
        for paragraph in self._text.splitlines():
            yield from wrap([(paragraph, "")], width)
            yield []
        yield [("Keys", "bold"), ("  each with its id for [keys] in the config", "muted")]
        for command in self._commands:
            meaning = [(command.binding.tooltip, ""), (f"  {command.id}", "faint")]
            yield from _defined(" ".join(command.keys), meaning, width)


def _glossary_lines(width: int) -> Iterator[Line]:
    yield [("Glossary", "bold")]
    for word, meaning in GLOSSARY.items():
        yield from _defined(word, [(meaning, "")], width)


def _defined(term: str, meaning: Line, width: int) -> Iterator[Line]:
    for number, row in enumerate(wrap(meaning, width - _MARGIN)):
        yield [(f"{'' if number else term:>{_MARGIN - 2}}  ", "bold accent"), *row]
