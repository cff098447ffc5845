"""What each past compaction kept and lost."""

from textual.app import ComposeResult

from ctxvet.checkpoint.checks import Check, Unsupported
from ctxvet.text import one_line
from ctxvet.views.checks import audit_heading, audit_tally, check_row, unsupported_row, worst_first
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.compact.audit import Audit, audit
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page
from .reader import ReaderScreen
from .source import show_source


class AuditScreen(Page):
    HELP_TEXT = (
        "Each rule, prompt, changed file, open error and to-do from before a compaction, and how its summary "
        "kept it. A paraphrase is judged by shared words, so read it. A rule that was kept can still be broken."
    )

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened = opened
        self.rows = Rows(title="What compactions kept", empty="Reading the history…")
        self._subjects: list[tuple[Audit, Check | Unsupported | None]] = []

    def compose(self) -> ComposeResult:
        yield from (self.rows, KeyBar())

    def on_mount(self) -> None:
        self.query_one(KeyBar).show_keys(("enter", "read the source or the summary"), ("esc", "back"), ("?", "help"))
        self.background("audit", self._audit, self._show, self._fail)

    def _audit(self) -> list[Audit]:
        self.opened.refresh()
        return audit(self.opened)

    def _fail(self, message: str) -> None:
        self.rows.empty = one_line(message, 600)
        self.rows.refresh()

    def _show(self, audits: list[Audit]) -> None:
        lines: list[Line] = []
        for found in audits:
            checks = worst_first(found.checks)
            lines += [audit_heading(found), audit_tally(found), *map(check_row, checks)]
            lines += [*map(unsupported_row, found.unsupported), []]
            self._subjects += [(found, subject) for subject in (None, None, *checks, *found.unsupported, None)]
        self.rows.empty = "This file holds no compaction with the messages from before it."
        self.rows.show_lines(lines)

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        if not self._subjects:
            return
        found, subject = self._subjects[message.index]
        if isinstance(subject, Check):
            show_source(self, self.opened, subject)
        else:
            self.app.push_screen(ReaderScreen("The summary", found.summary, "md", subject.text if subject else ""))
