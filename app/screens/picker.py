"""The list of sessions to pick from."""

import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ctxvet.text import one_line, plural
from ctxvet.views.listings import session_row
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import spread
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.sessions.lookup import SessionSummary, by_relevance, discover, list_sessions
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .base import Page

_FIRST_ROWS = 3
_BATCH_SECONDS = 0.1


class _TypedRows(Rows):
    """Letters belong to the filter here, not to the list's own keys."""

    def on_key(self, event: events.Key) -> None:
        if (
            isinstance(self.screen, PickerScreen)
            and (event.is_printable or event.key == "backspace")
            and event.character != "?"
        ):
            event.stop()
            query = self.screen.query_text
            self.screen.filter_by(query + event.character if event.is_printable and event.character else query[:-1])


class PickerScreen(Page):
    HELP_TEXT = (
        "This project's sessions come first. ● marks one that is running. Type to filter by title, id, model or folder."
    )
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+d", "demo", "Open the demo")]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.query_text = workspace, ""
        self._pending = list_sessions(workspace, discover(workspace))
        self._sessions = list(islice(self._pending, _FIRST_ROWS))
        self._reading = bool(self._sessions)
        self._batch_due = False
        self._shown: list[SessionSummary] = []
        self._demos = ExitStack()
        self.title_bar, self.rows = Canvas(classes="title"), _TypedRows(title="Sessions")

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.rows, KeyBar())

    def on_mount(self) -> None:
        first = ("enter", "open" if self._sessions else "open the demo")
        self.query_one(KeyBar).show_keys(first, ("^d", "demo"), ("esc", "leave"), ("?", "help"))
        self._draw()
        self.call_after_refresh(self._read_more)

    def on_unmount(self) -> None:
        self._demos.close()

    def on_screen_resume(self) -> None:
        self._read_more()

    def _read_more(self) -> None:
        if not self._reading or not self.is_current or self._batch_due:
            return
        self._batch_due = True

        def batch() -> list[SessionSummary]:
            found, deadline = [], time.monotonic() + _BATCH_SECONDS
            for session in self._pending:
                found.append(session)
                if time.monotonic() > deadline:
                    break
            return found

        def add(found: list[SessionSummary]) -> None:
            self._sessions, self._reading = sorted(self._sessions + found, key=by_relevance), bool(found)
            self._batch_due = False
            self._draw()
            self._read_more()

        self.background("list", batch, add)

    def filter_by(self, text: str) -> None:
        self.query_text = text
        self._draw(0)

    def _draw(self, index: int | None = None) -> None:
        words = self.query_text.casefold().split()
        self._shown = shown = [
            session
            for session in self._sessions
            if all(word in f"{session.title} {session.id} {session.model} {session.cwd}".casefold() for word in words)
        ]
        self.rows.empty = "No session matches." if self._sessions else "No sessions were found. Enter opens the demo."
        self.rows.show(len(shown), lambda row, width: session_row(shown[row], width), index)
        typed = [(f"{one_line(self.query_text)}▏", "bold")] if self.query_text else [("type to filter", "muted")]
        count = [(plural(len(shown), "session") + ("…" if self._reading else ""), "muted")]
        self.title_bar.show(lambda width, height: [spread([("ctxvet  ", "bold accent"), *typed], count, width)])

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        from ctxvet.screens.inspector.screen import InspectorScreen

        if not self._sessions:
            self.action_demo()
        elif self._shown:
            path = Path(self._shown[message.index].path)

            def load() -> OpenSession:
                opened = OpenSession.at_path(self.workspace, path)
                opened.glance()
                return opened

            self.background("open", load, lambda opened: self.open_unless_left(InspectorScreen(opened)))

    def action_demo(self) -> None:
        from ctxvet.sample_sessions import NAMES
        from ctxvet.screens.inspector.screen import InspectorScreen
        from ctxvet.workflow.sessions.demo import Demo

        demo = self._demos.enter_context(Demo())
        self.app.push_screen(InspectorScreen(demo.open(NAMES[0]), demo))

    def action_back(self) -> None:
        self.filter_by("") if self.query_text else self.app.exit()
