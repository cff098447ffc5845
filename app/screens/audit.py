"""What each past compaction kept and lost."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from ctxvet.checkpoint.checks import Check, Kept, Unsupported
from ctxvet.text import one_line, plural, printable
from ctxvet.views.checks import audit_heading, audit_tally, check_row, unsupported_row, worst_first
from ctxvet.views.overview import identity
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line
from ctxvet.widgets.markdown import markdown_lines
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.compact.audit import Audit, audit
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page
from .panes import Block, Outline, TitleBar
from .reader import ReaderScreen
from .source import show_source


class _Row(Struct, frozen=True):
    """What the cursor is on: a compaction, one of its findings, or the fold of all that it kept."""

    number: int
    finding: Check | Unsupported | None = None
    is_fold: bool = False


class AuditScreen(Page):
    """Every compaction of a session, with what it lost first and what it kept folded."""

    HELP_TEXT = (
        "Each rule, prompt, changed file, open error and to-do from before a compaction, and how its summary "
        "kept it. A paraphrase is judged by shared words, so read it. A rule that was kept can still be broken."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("audit.summary", "s", "Read this compaction's summary", "summary"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened = opened
        self.outline = Outline[_Row](title="What compactions kept", empty="Reading the history…")
        self.summary = Rows("audit-summary", "The summary", cursor=False).add_class("pager")
        self._shown_summary = (0, 0)  # its compaction, and its width
        self._audits: dict[int, Audit] = {}
        self._unfolded: set[int] = set()

    def compose(self) -> ComposeResult:
        title = TitleBar("Audit")
        title.show_title(identity(self.opened.snapshot))
        yield from (title, Horizontal(self.outline, self.summary, id="audit-panes"), KeyBar(enter="open"))

    def on_mount(self) -> None:
        self.background("audit", self._audit, self._show, lambda message: self.outline.say(one_line(message, 600)))

    def _audit(self) -> list[Audit]:
        self.opened.refresh()
        return audit(self.opened)

    def _show(self, audits: list[Audit]) -> None:
        self._audits = {found.number: found for found in audits}
        self.outline.say("This file holds no compaction with the messages from before it.")
        self._draw()

    def _draw(self) -> None:
        audits = self._audits.values()
        self.outline.show_blocks([block for one in audits for block in _blocks(one, one.number in self._unfolded)])

    def on_outline_highlighted(self) -> None:
        """A wide screen shows the summary of the compaction under the cursor."""
        row, width = self.outline.subject, self.summary.row_width
        if row and width > 0 and (row.number, width) != self._shown_summary:
            self._shown_summary = (row.number, width)
            text = printable(self._audits[row.number].summary)
            self.summary.set_title(f"The summary of compaction {row.number}")
            self.background(
                "summary", lambda: markdown_lines(text, width), lambda rows: self.summary.show_lines(rows, 0)
            )

    def on_outline_opened(self) -> None:
        row = self.outline.subject
        if row and row.is_fold:
            self._unfolded ^= {row.number}
            self._draw()
        elif row and isinstance(row.finding, Check):
            show_source(self, self.opened, row.finding)
        else:
            self.action_summary()

    def action_summary(self) -> None:
        if row := self.outline.subject:
            sought = row.finding.text[:40] if row.finding else ""
            self.app.push_screen(ReaderScreen("The summary", self._audits[row.number].summary, "md", sought))


def _blocks(found: Audit, unfolded: bool) -> Iterator[Block[_Row]]:
    def block(line: Line, finding: Check | Unsupported) -> Block[_Row]:
        return Block(line[-1:], line[:-1], _Row(found.number, finding))

    checks = worst_first(found.checks)
    kept = [check for check in checks if check.kept is Kept.VERBATIM]
    yield Block(audit_heading(found), subject=_Row(found.number))
    yield Block(audit_tally(found))
    yield from (block(check_row(check), check) for check in checks if check.kept is not Kept.VERBATIM)
    yield from (block(unsupported_row(claim), claim) for claim in found.unsupported)
    if kept:
        fold = [(f"{plural(len(kept), 'thing')} kept word for word", "ok")]
        yield Block(fold, [("▾ " if unfolded else "▸ ", "ok")], _Row(found.number, is_fold=True))
    if unfolded:
        yield from (block(check_row(check), check) for check in kept)
    yield Block([])
