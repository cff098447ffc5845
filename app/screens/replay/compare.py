"""Policies on one session: their curves overlaid, and what each comes to."""

from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.screens.base import Page
from ctxvet.screens.dialogs import Ask, Choose
from ctxvet.screens.panes import TitleBar
from ctxvet.simulation.narration import describe
from ctxvet.text import one_line, plural
from ctxvet.views.overview import identity
from ctxvet.views.simulation import legend, look, overlay, score_heading, score_row
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line, wrap
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.replay.simulator import MAIN_ROWS, Comparison, ReplayOptions, Simulator

from .dials import DIAL_BINDINGS, dials_line, turned

if TYPE_CHECKING:
    from ctxvet.workflow.replay.trial import TrialSummary


class CompareScreen(Page):
    """Answers with the policy and the options to replay."""

    HELP_TEXT = (
        "Every policy gets the same messages, at their recorded sizes. `recorded` is the session as it ran, `ctxvet` "
        "folds when that pays, and `checkpoint` writes a checkpoint there instead.\n"
        "peak, mean: the size of the requests. ■ the blocking line was reached, where a real session stops.\n"
        "▼ summaries, ✂ folds and clearings: how often the policy acted.\n"
        "cost: at list prices, with cache reads, cache writes and the summaries themselves. Each thing that was "
        "taken out, and that the agent went on to use, costs one more call and its result.\n"
        "cache hits: the share of input that is read from the prompt cache.\n"
        "needed again: results that were gone when the agent fetched the same thing again.\n"
        "rules kept: your rules that are still there word for word at the end. What a model's summary keeps "
        "is judged by a real one (*), recorded or asked of a model: ✕ is not verbatim. Without one it is "
        "not measured (?)."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("replay.every_policy", "a", "Show every policy, or only the main three", "all policies"),
        bind("replay.measure", "m", "Have a model write a summary, to measure which rules it keeps", "measure"),
        *DIAL_BINDINGS,
    ]

    def __init__(self, simulator: Simulator, policy: str, options: ReplayOptions) -> None:
        super().__init__()
        self.simulator, self.policy, self.options = simulator, policy, options
        self.comparison: Comparison | None = None
        self.names: tuple[str, ...] | None = MAIN_ROWS  # None stands for all
        self.title_bar, self.curves = TitleBar("Compare"), Canvas(id="compare-curves")
        self.headings, self.note = Canvas(id="compare-heading"), Canvas(id="compare-note")
        self.table = Rows("compare-table", empty="Replaying…")

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.curves, self.headings, self.table, self.note, KeyBar(enter="replay"))

    def on_mount(self) -> None:
        self._compare()

    def _compare(self) -> None:
        options, names = self.options, self.names
        calls = [(plural(self.simulator.recording.calls, "call"), "muted")]
        self.title_bar.show_title(dials_line(options), identity(self.simulator.snapshot), status=calls)
        self.background("compare", lambda: self.simulator.compare(options, names), self._show)

    def _show(self, comparison: Comparison) -> None:
        scores = comparison.scores
        names = [score.policy for score in scores]
        first = names.index(self.policy) if self.policy in names else 0
        self.comparison = comparison
        self.table.styles.height = len(scores)
        self.table.show(len(scores), lambda row, width: score_row(row, scores[row], width), first)
        self.headings.show(lambda width, height: [score_heading(self.table.row_width)])
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        if not (comparison := self.comparison):
            return
        index = self.table.index
        if not comparison.scores[index].measured:
            self.policy = comparison.scores[index].policy
        self.note.show(lambda width, height: self._note_lines(comparison, index, width))
        self.curves.show(lambda width, height: overlay(comparison, width, height, index))

    def _note_lines(self, comparison: Comparison, index: int, width: int) -> list[Line]:
        score, settings = comparison.scores[index], self.simulator.settings
        what = "What really happened."
        if not score.measured:
            what = describe(self.simulator.policies[score.policy], comparison.thresholds, settings)
        about = [(f"{one_line(score.policy)}  ", f"bold {look(index, score)[1]}"), (what, "")]
        signs = legend(comparison.scores, settings.simulation.summary_tokens, self.size.width)
        notes = ([(text, "muted")] for text in (signs, *comparison.caveats))
        return [row for line in (about, *notes) for row in wrap(line, width)]

    def on_rows_chosen(self) -> None:
        self.dismiss((self.policy, self.options))

    def action_every_policy(self) -> None:
        self.names = None if self.names else MAIN_ROWS
        self._compare()

    def action_turn(self, dial: str, direction: int) -> None:
        self.options = turned(self.simulator, self.policy, self.options, dial, direction)
        self._compare()

    def action_measure(self) -> None:
        from ctxvet.summarizers.registry import summarizers

        models = [summarizer for summarizer in summarizers().values() if summarizer.sends]
        choice = Choose("Measure what a summary keeps", [[(model.description, "")] for model in models])
        self.ask(choice, lambda index: None if index is None else self._offer(models[index].name))

    def _offer(self, summarizer: str) -> None:
        from ctxvet.workflow.replay.trial import TrialSummary

        def ask(quote: str) -> None:
            question = Ask("Send the history to a model?", [[(quote, "")]], ("y", "send"), ("escape", "send nothing"))
            if self.is_active:
                self.ask(question, lambda key: self._measure(trial) if key else None)

        trial = TrialSummary(self.simulator, summarizer)
        self.background("quote", trial.quote, ask)

    def _measure(self, trial: "TrialSummary") -> None:
        self.tell("The model is writing. The table changes when it is done.")
        self.background_async("measure", trial.measure, lambda _: self._compare())
