"""Editing a draft's text: in the app, or in the person's own editor."""

from pathlib import Path
from typing import Any

import click
from textual.app import App, SuspendNotSupported
from textual.widgets import TextArea

from ctxvet.errors import CtxvetError
from ctxvet.text import printable


class DraftEditor(TextArea):
    """Shows signs in place of what a terminal would obey, and gives back each untouched line as it was."""

    def __init__(self) -> None:
        super().__init__(id="editor")
        self.border_title = "Editing: saved as you type"
        self._originals: dict[str, str] = {}

    def start(self, text: str, at_words: str) -> None:
        lines = text.split("\n")
        shown = [printable(line) for line in lines]
        self._originals = dict(zip(shown, lines, strict=True))
        with self.prevent(TextArea.Changed):
            self.load_text("\n".join(shown))
        row = next((row for row, line in enumerate(lines) if at_words[:40] in line), 0)
        self.move_cursor((row, len(shown[row]) if at_words else 0))

    @property
    def edited(self) -> str:
        return "\n".join(self._originals.get(line, line) for line in self.text.split("\n"))


def edit_outside(app: App[Any], path: Path) -> None:
    try:
        with app.suspend():
            failure = _run_editor(path)
    except SuspendNotSupported:
        failure = "this terminal cannot run an editor"
    if failure:
        raise CtxvetError(f"{failure}. The draft is in {path}")


def _run_editor(path: Path) -> str:
    """Returns what went wrong, since an exception would leave the app suspended."""
    try:
        click.edit(filename=str(path))
    except click.ClickException as error:
        return error.message
    except ValueError as error:
        return f"$VISUAL or $EDITOR is not a command: {str(error).lower()}"
    return ""
