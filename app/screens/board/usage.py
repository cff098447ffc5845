"""What fills the contexts of many sessions, and what to change."""

from itertools import cycle
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.screens.base import Page
from ctxvet.screens.panes import Block, Outline, TitleBar
from ctxvet.views.inspector.outline import Place
from ctxvet.views.usage import scope_name, usage_paragraphs
from ctxvet.views.verdict import printed_verdict
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.workflow.explain.findings import Finding, Total, Verdict
from ctxvet.workflow.usage.totals import Scope, UsageTotals, measure_usage
from ctxvet.workflow.workspace import Workspace

from .reading import Progressed, inspect_at, progress_for

_PERIODS = (30, 7, 1, None)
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
        bind("usage.copy", "y", "Copy this finding's fix", "copy fix"),
        bind("usage.days", "d", "All days, or the last 30, 7 or 1", "days"),
        bind("usage.projects", "p", "This project, or all", "projects"),
    ]

    def __init__(self, workspace: Workspace, everywhere: bool = False) -> None:
        super().__init__()
        self.workspace, self.scope = workspace, Scope(everywhere)
        self._measured: tuple[UsageTotals, Verdict] | None = None
        self._periods = cycle(_PERIODS)
        self.title_bar, self.page = TitleBar("Usage"), Outline[Finding | Total]()

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.page, KeyBar(enter="show me"))

    def on_mount(self) -> None:
        self._measure(self.scope)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "copy" or isinstance(self.page.subject, Finding)

    def _measure(self, scope: Scope) -> None:
        progress = progress_for(self)

        def measure() -> tuple[UsageTotals, Verdict]:
            usage = measure_usage(self.workspace, scope, progress)
            return usage, usage.verdict(self.workspace)

        self.scope, self._measured = scope, None
        self.title_bar.show_title([(scope_name(scope), "bold")])
        self.page.show_blocks([])
        self.page.say("Summing…")
        self.background("usage", measure, self._arrive, self.page.say)

    def on_progressed(self, message: Progressed) -> None:
        if not self._measured:
            self.page.say(message.text)

    def _arrive(self, measured: tuple[UsageTotals, Verdict]) -> None:
        self._measured = measured
        self.page.say("No calls were found.")
        self.on_rows_resized()

    def on_rows_resized(self) -> None:
        if not (self._measured and self._measured[0].sessions):
            return
        usage, verdict = self._measured
        opening = zip(printed_verdict(verdict), (None, *verdict.leading), strict=True)
        blocks = [Block[Finding | Total](line, subject=finding) for line, finding in opening]
        paragraphs = usage_paragraphs(usage, verdict, None, min(self.page.row_width - 1, _WIDEST))
        blocks += [Block([]), *(Block(one.text, one.sign, one.subject) for one in paragraphs)]
        self.page.show_blocks(blocks)

    def on_outline_highlighted(self) -> None:
        self.refresh_bindings()

    def on_outline_opened(self) -> None:
        subject = self.page.subject
        total = subject.total if isinstance(subject, Finding) else subject
        if total and total.session:
            place = Place(item=total.example.item, call=total.example.call or None)
            inspect_at(self, self.workspace, total.session.ref, place)

    def action_copy(self) -> None:
        if isinstance(finding := self.page.subject, Finding):
            self.copy(finding.paste)
            self.print_on_exit(f"{finding.fix}\n{finding.paste}")

    def action_days(self) -> None:
        self._measure(self.scope.last_days(next(self._periods)))

    def action_projects(self) -> None:
        self._measure(replace(self.scope, everywhere=not self.scope.everywhere))
