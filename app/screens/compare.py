"""Every policy on one session: their curves overlaid, and what each comes to."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ctxvet.errors import CtxvetError
from ctxvet.errors import describe as describe_error
from ctxvet.simulation.narration import describe
from ctxvet.text import one_line, plural
from ctxvet.views.overview import identity
from ctxvet.views.simulation import legend, look, overlay, score_heading, score_row
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, joined, spread, wrap
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.replay.simulator import Comparison, ReplayOptions, Simulator

from .dialogs import Ask
from .simulating import SimulatingPage

_ROUTES = {"a": "api", "c": "claude"}


class CompareScreen(SimulatingPage):
    HELP_TEXT = (
        "Every policy gets the same messages, at their recorded sizes. The agent does not react to what a "
        "policy removes, so the cost leaves out any work that it would have to do again.\n"
        "peak, mean: the size of the requests. ■ the blocking line was reached, where a real session stops.\n"
        "▼ summaries, ✂ clearings: how often the policy acted.\n"
        "cost: at list prices, with cache reads, cache writes and the summaries themselves.\n"
        "cache hits: the share of input that is read from the prompt cache.\n"
        "needed again: results that were gone when the agent fetched the same thing again.\n"
        "rules kept: your rules that are still there word for word at the end. What a model's summary keeps "
        "is judged by a real one (*), recorded or asked for with m: ≈ is reworded. Without one it is "
        "not measured (?)."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "measure", "Have a model write a summary, to measure which rules it keeps"),
    ]
    simulator: Simulator

    def __init__(self, simulator: Simulator, knobs: ReplayOptions, policy: str) -> None:
        super().__init__(simulator, knobs, policy)
        self.comparison: Comparison | None = None

    def compose(self) -> ComposeResult:
        yield Canvas(id="compare-title", classes="title")
        yield Canvas(id="compare-curves")
        yield Canvas(id="compare-heading")
        yield Rows("compare-table", empty="Running every policy…")
        yield Canvas(id="compare-note")
        yield KeyBar()

    def on_mount(self) -> None:
        self.query_one(KeyBar).show_keys(
            ("enter", "replay"),
            ("w", "window"),
            ("t", "threshold"),
            ("f", "fail"),
            ("m", "measure"),
            ("0", "reset"),
            ("esc", "back"),
            ("?", "help"),
        )
        self.recompute()

    def recompute(self) -> None:
        knobs = self.knobs
        name = joined([[("compare", "bold accent")], self.knobs_line(), identity(self.simulator.snapshot)])
        calls = [(f"  {plural(self.simulator.recording.calls, 'call')}", "muted")]
        self.query_one("#compare-title", Canvas).show(lambda width, height: [spread(name, calls, width)])
        self.background("compare", lambda: self.simulator.compare(knobs), self._compared)

    def _compared(self, comparison: Comparison) -> None:
        table, scores = self.query_one(Rows), comparison.scores
        first = None if self.comparison else list(self.simulator.policies).index(self.policy)
        self.comparison = comparison
        table.styles.height = len(scores)
        table.show(len(scores), lambda row, width: score_row(row, scores[row], self.size.width), first)
        self.query_one("#compare-heading", Canvas).show(lambda width, height: [score_heading(self.size.width)])
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        if not (comparison := self.comparison):
            return
        index, simulator = self.query_one(Rows).index, self.simulator
        score, what = comparison.scores[index], "What really happened. Its cost leaves out its summaries."
        if not score.measured:
            self.policy = score.policy
            what = describe(comparison.runs[index].policy, comparison.thresholds, simulator.settings)
        about = [(f"{one_line(score.policy)}  ", f"bold {look(index, score)[1]}"), (what, "")]

        def note(width: int, height: int) -> list[Line]:
            signs = legend(comparison.scores, simulator.settings.simulation.summary_tokens, self.size.width)
            return [
                *wrap(about, width),
                *(row for text in (signs, *simulator.caveats()) for row in wrap([(text, "muted")], width)),
            ]

        self.query_one("#compare-note", Canvas).show(note)
        self.query_one("#compare-curves", Canvas).show(
            lambda width, height: overlay(simulator, comparison, width, height, index)
        )

    def on_rows_chosen(self) -> None:
        self.dismiss((self.policy, self.knobs))

    def action_measure(self) -> None:
        from ctxvet.workflow.replay.trial import TrialSummary

        trials = {key: TrialSummary(self.simulator, route) for key, route in _ROUTES.items()}

        async def measure(trial: TrialSummary) -> None:
            self.tell("The model is writing. The table changes when it is done.")
            try:
                await trial.measure()
            except (CtxvetError, OSError) as error:
                self.complain(describe_error(error))
            else:
                self.recompute()

        def answered(key: str | None) -> None:
            if key in trials:
                self.run_worker(measure(trials[key]), group="measure", exclusive=True)

        def ask(quotes: dict[str, str]) -> None:
            lines: list[Line] = [[(f"{key}  ", "bold accent"), (quote, "")] for key, quote in quotes.items()]
            keys = ("a", "send to the API"), ("c", "send through claude"), ("esc", "send nothing")
            self.app.push_screen(Ask("Measure what a free summary keeps", lines, *keys), answered)

        self.background("quote", lambda: {key: trial.quote() for key, trial in trials.items()}, ask)
