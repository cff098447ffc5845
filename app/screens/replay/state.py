"""A finished run with its costs, and the place in it that is shown."""

from itertools import accumulate

from msgspec import Struct

from ctxvet.ledger.cache import Cost
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.simulation.narration import EventKind, describe
from ctxvet.simulation.replay import Frame, Run
from ctxvet.store.prices import cost_of
from ctxvet.views.simulation import drawn_thresholds, run_series
from ctxvet.widgets.chart import Series
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator

from .dials import WINDOWS

SUMMARIES = (EventKind.AUTO, EventKind.AGENT)


class Costs(Struct, frozen=True):
    """In dollars at list prices, by frame."""

    calls: list[Cost]
    summaries: dict[int, float]
    so_far: list[float]


class Replay(Struct, frozen=True):
    """One policy's run over a session."""

    simulator: Simulator
    options: ReplayOptions
    run: Run
    thresholds: Thresholds
    description: str
    series: Series
    costs: Costs | None  # None for a model that has no price

    @property
    def eventful(self) -> list[int]:
        return sorted(self.series.events)

    def first(self, *kinds: EventKind) -> int | None:
        """The first frame with such an event."""
        return next((index for index in self.eventful if happens(self.run.frames[index], *kinds)), None)


class Playback(Struct, frozen=True):
    """All that the replay's panes show."""

    replay: Replay
    position: int = 0
    speed: int = 4  # calls a second
    playing: bool = False

    @property
    def frame(self) -> Frame:
        return self.replay.run.frames[self.position]

    @property
    def last(self) -> int:
        return len(self.replay.run.frames) - 1


def happens(frame: Frame, *kinds: EventKind) -> bool:
    return any(event.kind in kinds for event in frame.events)


def replay(simulator: Simulator, policy: str, options: ReplayOptions) -> Replay:
    run, thresholds = simulator.run(policy, options), simulator.thresholds(options)
    drawn = drawn_thresholds(run, thresholds)
    description = describe(run.policy, thresholds, simulator.settings)
    return Replay(simulator, options, run, drawn, description, run_series(run, drawn, None), _costs(run))


def replay_with_a_summary(simulator: Simulator, policy: str) -> Replay:
    """In the session's own window if a summary happens there, and else in the largest in which one does."""
    own = simulator.thresholds(ReplayOptions()).window
    for window in (0, *(window for window in reversed(WINDOWS) if window < own)):
        if simulator.run(policy, ReplayOptions(window)).summary_calls:
            return replay(simulator, policy, ReplayOptions(window))
    return replay(simulator, policy, ReplayOptions())


def _costs(run: Run) -> Costs | None:
    calls = iter(run.calls)
    by_frame, extras = [], []
    for frame in run.frames:
        own = cost_of(next(calls)) if frame.step.call else Cost()
        extra = [cost_of(call) for call in frame.extra_calls]
        if own is None or None in extra:
            return None
        by_frame.append(own)
        extras.append([cost.total for cost in extra if cost])
    summaries = {index: extras[index][-1] for index, frame in enumerate(run.frames) if happens(frame, *SUMMARIES)}
    totals = (own.total + sum(extra) for own, extra in zip(by_frame, extras, strict=True))
    return Costs(by_frame, summaries, list(accumulate(totals)))
