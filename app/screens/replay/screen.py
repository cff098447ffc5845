"""Plays a recorded session under a policy, as if it were live."""

from bisect import bisect_left, bisect_right
from typing import ClassVar, NamedTuple

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.timer import Timer

from ctxvet.errors import CtxvetError
from ctxvet.screens.base import Page
from ctxvet.screens.dialogs import Choose
from ctxvet.screens.panes import TitleBar
from ctxvet.simulation.narration import EventKind, describe
from ctxvet.text import one_line, short
from ctxvet.views.overview import identity
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator
from ctxvet.workflow.sessions.open_session import OpenSession

from .compare import CompareScreen
from .dials import DIAL_BINDINGS, dials_line, turned
from .panes import ChartPane, ContextPane, GaugePane, LayersPane, PolicyPane, StoryPane
from .state import SUMMARIES, Playback, Replay, replay, replay_with_a_summary

_SPEEDS = (1, 2, 4, 8, 16, 64, 256)  # calls a second
_TICKS = 16  # a second
_REST_SECONDS = 2  # on an event, to read it
_SECONDS_TO_FIRST_SUMMARY = 10
_FAR = 1_000_000_000


class Scene(NamedTuple):
    """A part of a replay that plays and then stops, `before` calls short of the first event of a kind."""

    policy: str
    until: EventKind
    before: int = 0
    calls: int = _FAR
    options: ReplayOptions = ReplayOptions()


class ReplayScreen(Page):
    """Owns the playback, and hands it to the panes."""

    AUTO_FOCUS = ""
    HELP_TEXT = (
        "The session's messages arrive again, call by call, and the policy decides what to clear and when to "
        "summarise. Compactions that really happened are undone first. Every figure is simulated (~), and "
        "nothing is changed.\n"
        "Under the chart: ↑ a line is crossed, ✂ results are cleared, ▼ a summary lands, ✕ it fails, "
        "⊘ automatic summaries stop after repeated failures, ■ a real session would stop, ▲ you are here."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("replay.play", "space", "Play or pause", "play"),
        bind("replay.next_event", "n", "Next event", "event", action="event(1)"),
        bind("replay.previous_event", "N", "Previous event", action="event(-1)"),
        bind("replay.policy", "p", "Choose a policy", "policy"),
        bind("replay.compare", "c", "Compare all policies", "compare"),
        bind("replay.back", "left,left_square_bracket", "One call back", "step", action="step(-1)", priority=True),
        bind("replay.forward", "right,right_square_bracket", "One call on", "step", action="step(1)", priority=True),
        bind("replay.first", "home", "First call", action=f"step(-{_FAR})"),
        bind("replay.last", "end", "Last call", action=f"step({_FAR})"),
        bind("replay.slower", "minus", "Slower", "speed", action="speed(-1)"),
        bind("replay.faster", "plus,equals_sign", "Faster", "speed", action="speed(1)"),
        *DIAL_BINDINGS,
    ]

    def __init__(self, opened: OpenSession, scene: Scene | None = None) -> None:
        super().__init__()
        self.opened, self._scene = opened, scene
        self.playback: Playback | None = None
        self._wanted = ("", ReplayOptions())  # ahead of the playback while its run is computed
        self._due = 0.0  # calls that playback owes; below 0 while it rests
        self._stop_at: int | None = None
        self._shrunk: ReplayOptions | None = None  # those of the first replay, chosen to show a summary
        self.title_bar, self.keybar = TitleBar("Replay"), KeyBar()
        self.policy, self.chart = PolicyPane(id="replay-policy"), ChartPane(id="replay-chart")
        self.gauge = GaugePane(classes="gauge")
        self.story, self.shares, self.context = StoryPane(), LayersPane(), ContextPane()

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.policy, self.gauge, self.chart)
        yield Horizontal(Vertical(self.story, self.shares, id="replay-left"), self.context, id="replay-panes")
        yield self.keybar

    def on_mount(self) -> None:
        self._clock: Timer = self.set_interval(1 / _TICKS, self.tick, pause=True)
        self.background("run", self._first_replay, self._begin, self._unreadable)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.playback is not None or action in ("back", "leave")

    def _first_replay(self) -> Replay:
        simulator = Simulator(self.opened)
        if not simulator.recording.calls:
            raise CtxvetError("this session has no calls")
        if self._scene:
            return replay(simulator, self._scene.policy, self._scene.options)
        return replay_with_a_summary(simulator, simulator.native_policy)

    def _unreadable(self, message: str) -> None:
        self.story.empty = f"Nothing to replay: {one_line(message, 600)}"
        self.story.refresh()

    def _begin(self, first: Replay) -> None:
        self._wanted = (first.run.policy.name, first.options)
        self._shrunk = None if self._scene else first.options
        start, goal = 0, first.first(*SUMMARIES) or len(first.run.frames)
        if scene := self._scene:
            goal = self._stop_at = max((first.first(scene.until) or 0) - scene.before, 0)
            start = max(goal - scene.calls, 0)
        fast_enough = (speed for speed in _SPEEDS[2:] if speed * _SECONDS_TO_FIRST_SUMMARY >= goal - start)
        self.story.opening = self._opening(first, shrunk=bool(first.options.window) and not scene)
        self._show(Playback(first, start, next(fast_enough, _SPEEDS[-1]), playing=True))
        self.refresh_bindings()

    def _opening(self, shown: Replay, shrunk: bool = False) -> list[str]:
        if shrunk:
            window, reset = short(shown.options.window), self.key("replay.reset")
            return [f"This session needs no summary in its own window, so it plays in one of {window}. {reset} resets."]
        if shown.run.policy.rules.compact_at != "never" and not (shown.run.summary_calls or shown.options.failures):
            return [f"This policy needs no summary here. To see one, shrink the window: {self.key('replay.smaller')}."]
        return ["Each event is told here as it happens."]

    def _run_again(self, policy: str, options: ReplayOptions) -> None:
        def show(again: Replay) -> None:
            assert self.playback
            self.story.opening = self._opening(again)
            self._show(replace(self.playback, replay=again))

        assert self.playback
        simulator = self.playback.replay.simulator
        self._wanted, self._stop_at = (policy, options), None
        self.background("run", lambda: replay(simulator, policy, options), show)

    def _show(self, playback: Playback) -> None:
        self.playback = playback
        (self._clock.resume if playback.playing else self._clock.pause)()
        about = dials_line(playback.replay.options), identity(playback.replay.simulator.snapshot)
        self.title_bar.show_title(*about, status=_status(playback))
        for pane in (self.policy, self.gauge, self.chart, self.story, self.shares, self.context):
            pane.show_playback(playback)
        self.keybar.rename("replay.play", "pause" if playback.playing else "play")

    def _go(self, position: int, playing: bool = False) -> None:
        assert self.playback
        position = min(max(position, 0), self.playback.last)
        playing = playing and position not in (self.playback.last, self._stop_at)
        if not playing:
            self._stop_at = None
        self._show(replace(self.playback, position=position, playing=playing))

    def on_rows_resized(self) -> None:
        if self.playback:
            self._show(self.playback)

    def on_chart_pane_sought(self, message: ChartPane.Sought) -> None:
        self._go(message.position)

    def tick(self) -> None:
        """Playback never skips an event, and rests on each but a routine clearing."""
        playback = self.playback
        if not (playback and playback.playing and self.is_active):
            return
        self._due += playback.speed / _TICKS
        if self._due < 1:
            return
        target = min(playback.position + int(self._due), self._stop_at or playback.last)
        self._due %= 1
        frames = playback.replay.run.frames
        for index in range(playback.position + 1, target + 1):
            routine = any(frame.events for frame in frames[max(index - 3, 0) : index])
            if any(not routine or event.kind is not EventKind.MICRO for event in frames[index].events):
                target, self._due = index, -min(playback.speed, 8) * _REST_SECONDS
                break
        self._go(target, playing=True)

    def action_play(self) -> None:
        assert self.playback
        self._due = 0
        ended = self.playback.position == self.playback.last
        self._go(0 if ended else self.playback.position, not self.playback.playing)

    def action_step(self, calls: int) -> None:
        assert self.playback
        self._go(self.playback.position + calls)

    def action_event(self, direction: int) -> None:
        assert self.playback
        events, position = self.playback.replay.eventful, self.playback.position
        if direction > 0:
            self._go(min(events[bisect_right(events, position) :], default=self.playback.last))
        else:
            self._go(max(events[: bisect_left(events, position)], default=0))

    def action_speed(self, direction: int) -> None:
        assert self.playback
        index = _SPEEDS.index(self.playback.speed) + direction
        self._show(replace(self.playback, speed=_SPEEDS[min(max(index, 0), len(_SPEEDS) - 1)]))

    def action_turn(self, dial: str, direction: int) -> None:
        assert self.playback
        policy, options = self._wanted
        self._run_again(policy, turned(self.playback.replay.simulator, policy, options, dial, direction))

    def action_policy(self) -> None:
        assert self.playback
        simulator, (current, options) = self.playback.replay.simulator, self._wanted
        thresholds, names = simulator.thresholds(options), list(simulator.policies)
        choices: list[Line] = [
            [(f"{one_line(name, 13):<14}", "bold"), (describe(policy, thresholds, simulator.settings), "muted")]
            for name, policy in simulator.policies.items()
        ]

        def chosen(index: int | None) -> None:
            if index is not None:
                self._run_again(names[index], replace(options, threshold=0))

        self.ask(Choose("Policy", choices, names.index(current)), chosen)

    def action_compare(self) -> None:
        assert self.playback
        policy, options = self._wanted
        if options is self._shrunk:  # the person did not choose that window, and the session did not run in it
            options = ReplayOptions()
        comparison = CompareScreen(self.playback.replay.simulator, policy, options)
        self.ask(comparison, lambda choice: self._run_again(*choice) if choice else None)


def _status(playback: Playback) -> Line:
    step, last = playback.frame.step, playback.replay.run.frames[-1].step
    where = f"call {step.number + 1:,} of {last.number:,}" if step.call else "the next request"
    state = ("▶", "bold ok") if playback.playing else ("‖", "bold")
    return [state, (f" {playback.speed}/s  ", "muted"), (where, "bold")]
