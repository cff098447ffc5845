"""What the replay and the comparison share: a window, a threshold and failures to play with."""

from abc import abstractmethod
from typing import ClassVar

from msgspec.structs import replace
from textual.binding import Binding, BindingType

from ctxvet.text import plural, short
from ctxvet.widgets.lines import Line, joined
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator

from .base import Page

_WINDOWS = (30_000, 50_000, 75_000, 100_000, 150_000, 200_000, 300_000, 400_000, 1_000_000)
_THRESHOLD_STEPS = 20  # to a window


class SimulatingPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "window(-1)", "A smaller window"),
        Binding("W", "window(1)", "A larger window"),
        Binding("t", "threshold(-1)", "Summarise earlier"),
        Binding("T", "threshold(1)", "Summarise later"),
        Binding("f", "fail", "Make the summariser fail once more"),
        Binding("0", "reset", "Back to the session's own window and lines, with no failures"),
    ]

    def __init__(self, simulator: Simulator | None, knobs: ReplayOptions, policy: str) -> None:
        super().__init__()
        self.simulator, self.knobs, self.policy = simulator, knobs, policy

    @abstractmethod
    def recompute(self) -> None:
        """Run again in a worker, and show the outcome."""

    def knobs_line(self) -> Line:
        knobs = self.knobs
        changed = {
            f"window {short(knobs.window)}": knobs.window,
            f"threshold {short(knobs.threshold)}": knobs.threshold,
            plural(knobs.failures, "failure"): knobs.failures,
        }
        return joined([(text, "bold warn")] for text, value in changed.items() if value)

    def _turn(self, knobs: ReplayOptions) -> None:
        self.knobs = knobs
        self.recompute()

    def action_window(self, direction: int) -> None:
        if self.simulator:
            now = self.simulator.lines(self.knobs).window
            further = [window for window in _WINDOWS[::direction] if (window - now) * direction > 0]
            # A threshold set for the old window would mean something else in the new one.
            self._turn(ReplayOptions(further[0] if further else now, 0, self.knobs.failures))

    def action_threshold(self, direction: int) -> None:
        if self.simulator:
            lines = self.simulator.lines(self.knobs)
            own = self.simulator.policies[self.policy].threshold(lines)
            now, step = (
                self.knobs.threshold or own or lines.auto_compact,
                max(lines.window // _THRESHOLD_STEPS, 1),
            )
            steps = now // step + 1 if direction > 0 else (now - 1) // step
            self._turn(replace(self.knobs, threshold=min(max(steps, 1), _THRESHOLD_STEPS) * step))

    def action_fail(self) -> None:
        if self.simulator:
            limit = self.simulator.settings.summarizer.breaker_failures
            self._turn(replace(self.knobs, failures=(self.knobs.failures + 1) % (limit + 1)))

    def action_reset(self) -> None:
        self._turn(ReplayOptions())
