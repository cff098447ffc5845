"""The history of approvals for a session, and the way back."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ctxvet.text import one_line, plural
from ctxvet.views.listings import EVENT_HEADINGS, event_row
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, wrap
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.compact.log import LogEntry, read_log
from ctxvet.workflow.compact.undo import undo
from ctxvet.workflow.sessions.open_session import OpenSession

from .approving import carry_out
from .base import Page
from .dialogs import Ask, Choose
from .reader import ReaderScreen


class LogScreen(Page):
    HELP_TEXT = (
        "Each approval of this session and of those that continue it. ✓ says that the event and what it archived "
        "match their hashes. The recorded size is that of the next real call, so it includes the next prompt."
    )
    BINDINGS: ClassVar[list[BindingType]] = [Binding("u", "undo", "Undo this approval, keeping work done since")]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened = opened
        self._log: list[LogEntry] = []
        self.headings, self.rows = Canvas(classes="title"), Rows(title="Events", empty="Verifying…")
        self.about = Rows("detail", "Detail", cursor=False).add_class("pager")

    def compose(self) -> ComposeResult:
        yield from (self.headings, self.rows, self.about, KeyBar())

    def on_mount(self) -> None:
        self.headings.show_lines([(f" {EVENT_HEADINGS}", "muted")])
        self.query_one(KeyBar).show_keys(
            ("enter", "archived content"), ("u", "undo"), ("escape", "back"), ("?", "help")
        )
        self._load()

    def _load(self) -> None:
        def show(found: tuple[list[LogEntry], list[str]]) -> None:
            self._log = found[0][::-1]
            self.rows.empty = "No events yet. Each approval leaves one."
            self.rows.show_lines([event_row(logged) for logged in self._log], 0)
            self.on_rows_moved()
            for problem in found[1]:
                self.complain(problem)

        self.background("log", lambda: read_log(self.opened.workspace, self.opened.snapshot.session.lineage), show)

    def on_rows_moved(self) -> None:
        if not self._log:
            return
        logged = self._log[self.rows.index]
        event = logged.event
        facts = [
            logged.status,
            f"{plural(len(event.cleared), 'result')} cleared, {plural(len(event.constraints), 'rule')} kept verbatim, "
            f"{plural(len(event.archived_artifacts), 'file')} archived; trigger: {event.trigger}",
            f"from {event.source}",
            f"to {event.target}" if event.target else "",
        ]
        warnings = [*logged.faults, *(f"approved without: {rule}" for rule in event.overridden)]
        lines: list[Line] = [[(one_line(text, 600), "danger")] for text in warnings]
        lines += [[(one_line(text, 600), "")] for text in facts if text]
        self.about.show_lines([row for line in lines for row in wrap(line, self.about.row_width)], 0)

    def on_rows_chosen(self) -> None:
        artifacts = self._log[self.rows.index].event.archived_artifacts if self._log else ()
        texts = [artifact for artifact in artifacts if artifact.path.endswith(".txt") and artifact.is_intact()]

        def chosen(index: int | None) -> None:
            if index is not None:
                path = Path(texts[index].path)
                self.app.push_screen(ReaderScreen(path.name, path.read_text(encoding="utf-8")))

        if texts:
            self.ask(Choose("Archived", [[(f"{a.sha256[:12]}  ", "muted"), (a.type, "")] for a in texts]), chosen)
        elif self._log:
            self.tell("This event archived no text that is still intact.")

    def action_undo(self) -> None:
        if not self._log:
            return
        event_id = self._log[self.rows.index].event.event_id

        def answered(answer: str | None) -> None:
            if answer == "y":
                carry_out(self, self.opened, "Undoing", lambda: undo(self.opened.workspace, event_id), self._load)

        lines = [[("This leads back to the context from before the approval. Work done since is kept.", "")]]
        self.ask(Ask("Undo?", lines, ("y", "undo"), ("escape", "cancel")), answered)
