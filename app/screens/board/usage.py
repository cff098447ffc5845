"""What fills the contexts of many sessions, and what to change."""

from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.screens.base import Page
from ctxvet.screens.panes import Block, Outline, TitleBar
from ctxvet.text import one_line
from ctxvet.views.findings import finding_text
from ctxvet.views.inspector.outline import Place
from ctxvet.views.usage import scope_name, usage_paragraphs
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line, clip
from ctxvet.workflow.usage.findings import Finding, findings
from ctxvet.workflow.usage.totals import Scope, Total, Usage, measure_usage
from ctxvet.workflow.workspace import Workspace

from .reading import Progressed, inspect_at, progress_for

_PERIODS = (None, 30, 7, 1)
_WIDEST = 130


class UsageScreen(Page):
    """One page, on which each finding and source leads to the call that shows it best."""

    HELP_TEXT = (
        "A token is paid for again by every call that carries it, so “tokens sent” is a source's size times those "
        "calls. Costs are the recorded usage at list prices, split among the sources; the split is an estimate, and "
        "the sources sum to the total. A call that a fork or a resumed session repeats counts once.\n"
        "A finding's figure is what the thing cost, which is the most that its fix can save. ctxvet changes no setting."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("usage.copy", "y", "Copy this finding and its fix", "copy fix"),
        bind("usage.days", "d", "All days, or the last 30, 7 or 1", "days"),
        bind("usage.projects", "p", "This project, or all", "projects"),
    ]

    def __init__(self, workspace: Workspace, everywhere: bool = False) -> None:
        super().__init__()
        self.workspace, self.scope = workspace, Scope(everywhere)
        self._measured: tuple[Usage, list[Finding]] | None = None
        self.title_bar, self.page, self.about = TitleBar("Usage"), Outline[Finding | Total](), Canvas()

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.page, self.about, KeyBar(enter="show me"))

    def on_mount(self) -> None:
        self._measure(self.scope)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "copy" or isinstance(self.page.subject, Finding)

    def _measure(self, scope: Scope) -> None:
        progress = progress_for(self)

        def measure() -> tuple[Usage, list[Finding]]:
            usage = measure_usage(self.workspace, scope, progress)
            return usage, findings(self.workspace, usage)

        self.scope, self._measured = scope, None
        self.title_bar.show_title([(scope_name(scope), "bold")])
        self.page.show_blocks([])
        self.page.say("Summing…")
        self.background("usage", measure, self._arrive, self.page.say)

    def on_progressed(self, message: Progressed) -> None:
        if not self._measured:
            self.page.say(message.text)

    def _arrive(self, measured: tuple[Usage, list[Finding]]) -> None:
        self._measured = measured
        self.page.say("No calls were found.")
        self.on_rows_resized()

    def on_rows_resized(self) -> None:
        if self._measured:
            paragraphs = usage_paragraphs(*self._measured, min(self.page.row_width - 1, _WIDEST))
            self.page.show_blocks([Block(*paragraph) for paragraph in paragraphs])

    def on_outline_highlighted(self) -> None:
        total = _total_of(self.page.subject)
        line: Line = []
        if total and total.seen_in:
            call = f"call {total.dearest.call:,} of " if total.dearest.call else ""
            line = [(f"Dearest: {call}", "muted"), (one_line(total.seen_in.title), "")]
        self.about.show(lambda width, height: [clip(line, width)])
        self.refresh_bindings()

    def on_outline_opened(self) -> None:
        if (total := _total_of(self.page.subject)) and total.seen_in:
            place = Place(item=total.dearest.item, call=total.dearest.call or None)
            inspect_at(self, self.workspace, total.seen_in.ref, place)

    def action_copy(self) -> None:
        if self._measured and isinstance(finding := self.page.subject, Finding):
            text = finding_text(finding, self._measured[0])
            self.copy(text)
            self.print_on_exit(text)

    def action_days(self) -> None:
        following = _PERIODS[(_PERIODS.index(self.scope.days) + 1) % len(_PERIODS)]
        self._measure(replace(self.scope, days=following))

    def action_projects(self) -> None:
        self._measure(replace(self.scope, everywhere=not self.scope.everywhere))


def _total_of(subject: Finding | Total | None) -> Total | None:
    return subject.total if isinstance(subject, Finding) else subject
