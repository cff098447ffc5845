"""Help, made from the bindings of the screen that asked for it."""

from collections.abc import Iterator
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.keys import format_key
from textual.screen import Screen

from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, clip, wrap
from ctxvet.widgets.rows import Rows

from .base import Page

_COLUMN = 76


def described_bindings(screen: Screen[Any], own_only: bool = False) -> Iterator[tuple[str, Binding]]:
    """Each action that applies now, once, with all its keys."""
    keys: dict[str, tuple[list[str], Binding]] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        wanted = binding.show and binding.description and enabled and (node is screen or not own_only)
        if wanted:
            keys.setdefault(binding.description, ([], binding))[0].append(format_key(binding.key))
    return ((" ".join(names), binding) for names, binding in keys.values())


class HelpScreen(Page):
    def __init__(self, about: Page) -> None:
        super().__init__()
        self._text = about.HELP_TEXT
        own = [binding for _, binding in described_bindings(about, own_only=True)]
        first = about.query_one(KeyBar).keys[:-1]  # the footer has the most useful first, and help last

        def rank(pair: tuple[str, Binding]) -> tuple[int, bool]:
            return min((first.index(key) for key in pair[0].split() if key in first), default=len(first)), pair[
                1
            ] not in own

        ranked = sorted(described_bindings(about), key=rank)
        found = [(keys, binding.description) for keys, binding in ranked]
        self._keys = [*found, ("ctrl+p", "Find any command by name"), ("tab", "Next pane"), ("ctrl+q", "Quit")]

    def compose(self) -> ComposeResult:
        yield Rows(title="Help", cursor=False).add_class("pager")
        yield KeyBar()

    def on_mount(self) -> None:
        self.query_one(KeyBar).show_keys(("↑↓", "scroll"), ("esc", "back"))

    def on_rows_resized(self, message: Rows.Resized) -> None:
        width = message.rows.row_width
        keys: list[Line] = [[(f"{keys:>13}  ", "bold accent"), (what, "")] for keys, what in self._keys]
        height = -(-len(keys) // max(width // _COLUMN, 1))
        table = [[run for key in keys[row::height] for run in clip(key, min(_COLUMN, width))] for row in range(height)]
        prose = [row for line in self._text.split("\n") for row in wrap([(line, "")], min(width, 150))]
        message.rows.show_lines([*prose, [], *table])
