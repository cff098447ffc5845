"""Plays a recorded session under a policy, as if it were live."""

from bisect import bisect_left, bisect_right
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.timer import Timer

from ctxvet.agents.registry import DEFAULT
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.items import Kind
from ctxvet.simulation.narration import EventKind, describe
from ctxvet.simulation.replay import Frame, Run
from ctxvet.text import one_line, plural
from ctxvet.views import overview
from ctxvet.views.items import item_row
from ctxvet.views.simulation import drawn_lines, event_lines, run_series
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.curves import draw_playhead, index_at
from ctxvet.widgets.keybar import KeyBar
from ctxvet.widgets.lines import Line, joined, spread, wrap
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.replay.simulator import ReplayOptions, Simulator
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .compare import CompareScreen
from .dialogs import Choose
from .simulating import SimulatingPage

_SPEEDS = (1, 2, 4, 8, 16, 64, 256)  # calls a second
_TICKS = 16  # a second
_READING_CALLS = 8  # playback rests on an event for as long as this many calls would take
_PACE_CALLS = 21


class ReplayScreen(SimulatingPage):
    AUTO_FOCUS = ""
    HELP_TEXT = (
        "The session's messages arrive again, call by call, and the policy decides what to clear and when to "
        "summarise. Compactions that really happened are undone first. Every figure is simulated (~), and "
        "nothing is changed.\n"
        "Under the chart: ↑ a line is crossed, ✂ results are cleared, ▼ a summary lands, ✕ it fails, "
        "⊘ the circuit breaker opens, ■ a real session would stop, ▲ you are here."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "play", "Play or pause"),
        Binding("right,right_square_bracket", "step(1)", "One call on", priority=True),
        Binding("left,left_square_bracket", "step(-1)", "One call back", priority=True),
        Binding("n", "event(1)", "Next event"),
        Binding("N", "event(-1)", "Previous event"),
        Binding("home", "step(-1_000_000_000)", "First call"),
        Binding("end", "step(1_000_000_000)", "Last call"),
        Binding("plus,equals_sign", "speed(1)", "Faster"),
        Binding("minus", "speed(-1)", "Slower"),
        Binding("p", "choose_policy", "Choose a policy"),
        Binding("c", "compare", "Compare all policies"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__(None, ReplayOptions(), "three-layer")
        self.opened = opened
        self.run: Run | None = None
        self.position, self.speed, self.playing = 0, 4, False
        self._due = 0.0  # calls that playback owes; below 0 while it rests
        self._eventful: list[int] = []
        self._story: tuple[int, list[Line], list[int]] = (0, [], [])  # a width, its lines, where frames start

    def compose(self) -> ComposeResult:
        yield Canvas(id="replay-title", classes="title")
        yield Canvas(id="replay-policy")
        yield Canvas(id="replay-gauge", classes="gauge")
        yield Canvas(id="replay-chart")
        with Horizontal(id="replay-panes"):
            with Vertical(id="replay-left"):
                yield Rows("replay-events", "What happened", False, "Reading the history…").add_class("pager")
                yield Rows("replay-layers", "Layers", False).add_class("pager")
            yield Rows("replay-context", "In the context", False)
        yield KeyBar()

    def on_mount(self) -> None:
        self._clock: Timer = self.set_interval(1 / _TICKS, self.tick, pause=True)
        self._show_keys()
        self.query_one("#replay-title", Canvas).show_lines([("replay", "bold accent")])
        self.background("load", lambda: Simulator(self.opened), self._loaded, self._unreadable)

    def _loaded(self, simulator: Simulator) -> None:
        if not simulator.recording.calls:
            self._unreadable("This session has no calls to replay.")
            return
        self.simulator = simulator
        if simulator.recording.landings:  # start with what really happened
            self.policy = DEFAULT
        self.recompute()

    def _unreadable(self, message: str) -> None:
        self.complain(message)
        self.query_one("#replay-events", Rows).empty = "Nothing to replay. Escape goes back."
        self.query_one("#replay-events", Rows).refresh()

    def recompute(self) -> None:
        if simulator := self.simulator:
            policy, knobs = self.policy, self.knobs
            self.background("run", lambda: (simulator.run(policy, knobs), simulator.lines(knobs)), self._ran)

    def _ran(self, outcome: tuple[Run, Thresholds]) -> None:
        assert self.simulator
        self.run, lines = outcome
        self._lines = drawn_lines(self.run, lines)
        self._series = run_series(self.run, self._lines, None)
        self._eventful, self._story = sorted(self._series.events), (0, [], [])
        what = describe(self.run.policy, lines, self.simulator.settings)
        line = [(f"{one_line(self.policy)}  ", "bold accent"), (what, "")]
        self.query_one("#replay-policy", Canvas).show(lambda width, height: wrap(line, width))
        self._show()

    def _show(self) -> None:
        if not (self.run and self.simulator):
            return
        frame, series = self.run.frames[self.position], self._series._replace(cursor=self.position)
        calls = tuple(self.run.calls[max(self.position - _PACE_CALLS, 0) : self.position + 1])
        session = replace(self.simulator.snapshot.session, calls=calls)
        snapshot = Snapshot(Ledger(session, (), frame.layers, frame.tokens, False), self._lines)
        name = joined([[("replay", "bold accent")], self.knobs_line(), overview.identity(snapshot)])
        status = self._status(frame)
        self.query_one("#replay-title", Canvas).show(lambda width, height: [spread(name, status, width)])
        self.query_one("#replay-gauge", Canvas).show(
            lambda width, height: [
                overview.headline(snapshot, 0) + self._breaker(frame),
                *overview.gauge(frame.layers, snapshot.thresholds, width),
            ]
        )
        self.query_one("#replay-chart", Canvas).show(lambda width, height: draw_playhead(series, width, height))
        self._show_story(self.run, self.simulator)
        self._show_context(self.run, frame, session.cwd)
        self._show_keys()

    def _status(self, frame: Frame) -> Line:
        assert self.run
        last = self.run.frames[-1].step.number
        where = f"call {frame.step.number + 1:,} of {last:,}" if frame.step.call else "the next request"
        state = ("▶", "bold ok") if self.playing else ("‖", "bold")
        return [("  ", ""), state, (f" {self.speed}/s  ", "muted"), (where, "bold")]

    @staticmethod
    def _breaker(frame: Frame) -> Line:
        breaker = frame.breaker
        if breaker.open:
            return [("  ", ""), (" BREAKER OPEN ", "bold reverse danger")]
        return [(f"  ✕ {breaker.failures} of {breaker.limit}", "bold orange")] if breaker.failures else []

    def _show_story(self, run: Run, simulator: Simulator) -> None:
        rows = self.query_one("#replay-events", Rows)
        if (width := max(rows.row_width, 20)) != self._story[0]:
            opening = ["Space plays the session, → takes one step and n jumps to the next event."]
            if run.policy.rules.compact_at != "never" and not (run.summary_calls or self.knobs.failures):
                opening.append("This session needs no summary here. To see one, make the window smaller with w.")
            told = [row for text in (*opening, *simulator.caveats()) for row in wrap([(text, "italic")], width)]
            starts = [0]
            for index in self._eventful:
                starts.append(len(told))
                told += [row for event in run.frames[index].events for row in event_lines(event, width)]
            self._story = (width, told, [*starts, len(told)])
        _, told, starts = self._story
        latest = bisect_right(self._eventful, self.position)
        start, stop = starts[latest], starts[latest + 1]

        def draw(row: int, width: int) -> Line:
            return [(text, tone or ("bold" if row >= start else "muted")) for text, tone in told[row]]

        # The newest call's events stay in view from their first word.
        rows.show(stop, draw, min(start, max(stop - rows.size.height, 0)))

    def _show_context(self, run: Run, frame: Frame, cwd: str) -> None:
        entries = run.context(self.position)
        largest = max((entry.tokens for entry in entries if entry.item.kind is not Kind.PREFIX), default=1)
        context = self.query_one("#replay-context", Rows)
        cleared = sum(entry.item.cleared for entry in entries)
        context.set_title(f"In the context: {plural(len(entries), 'item')}" + f", {cleared:,} cleared" * bool(cleared))
        context.show(len(entries), lambda row, width: item_row(entries[row], width, largest, cwd), len(entries))
        layers = sorted(frame.layers.items(), key=lambda pair: -pair[1])

        def draw(row: int, width: int) -> Line:
            layer, tokens = layers[row]
            return overview.share_row(
                overview.LAYER_LOOK[layer], layer.caption, tokens, frame.tokens, layers[0][1], width
            )

        self.query_one("#replay-layers", Rows).show(len(layers), draw)

    def _show_keys(self) -> None:
        self.query_one(KeyBar).show_keys(
            ("space", "pause" if self.playing else "play"),
            ("n", "event"),
            ("p", "policy"),
            ("c", "compare"),
            ("w", "window"),
            ("t", "threshold"),
            ("f", "fail"),
            ("[ ]", "step"),
            ("- +", "speed"),
            ("0", "reset"),
            ("esc", "back"),
            ("?", "help"),
        )

    def on_rows_resized(self) -> None:
        self._show()

    def on_canvas_clicked(self, message: Canvas.Clicked) -> None:
        if self.run and message.canvas.id == "replay-chart":
            self._go(index_at(message.x, len(self.run.frames), message.canvas.size.width))

    def _go(self, position: int, playing: bool = False) -> None:
        if self.run:
            last = len(self.run.frames) - 1
            self.position, self.playing = min(max(position, 0), last), playing and position < last
            (self._clock.resume if self.playing else self._clock.pause)()
            self._show()

    def tick(self) -> None:
        """Playback never skips an event, and rests on each but a routine clearing."""
        self._due += self.speed / _TICKS
        if not (self.run and self.playing and self._due >= 1):
            return
        target, self._due = self.position + int(self._due), self._due % 1
        for index in range(self.position + 1, min(target + 1, len(self.run.frames))):
            routine = any(frame.events for frame in self.run.frames[max(index - 3, 0) : index])
            if any(not routine or event.kind is not EventKind.MICRO for event in self.run.frames[index].events):
                target, self._due = index, -_READING_CALLS
                break
        self._go(target, playing=True)

    def action_play(self) -> None:
        ended = self.run is not None and self.position == len(self.run.frames) - 1
        self._due = 0
        self._go(0 if ended else self.position, not self.playing)

    def action_step(self, calls: int) -> None:
        self._go(self.position + calls)

    def action_event(self, direction: int) -> None:
        events = self._eventful
        if direction > 0:
            later = events[bisect_right(events, self.position) :]
            self._go(later[0] if later else len(self._series.values) if self.run else 0)
        else:
            self._go(max(events[: bisect_left(events, self.position)], default=0))

    def action_speed(self, direction: int) -> None:
        self.speed = _SPEEDS[min(max(_SPEEDS.index(self.speed) + direction, 0), len(_SPEEDS) - 1)]
        self._show()

    def action_choose_policy(self) -> None:
        if not (simulator := self.simulator):
            return
        self._go(self.position)
        lines, names = simulator.lines(self.knobs), list(simulator.policies)
        options: list[Line] = [
            [(f"{one_line(name, 13):<14}", "bold"), (describe(policy, lines, simulator.settings), "muted")]
            for name, policy in simulator.policies.items()
        ]

        def chosen(index: int | None) -> None:
            if index is not None:
                self._adopt((names[index], replace(self.knobs, threshold=0)))

        self.app.push_screen(Choose("Policy", options, names.index(self.policy)), chosen)

    def action_compare(self) -> None:
        if self.simulator:
            self._go(self.position)
            self.app.push_screen(CompareScreen(self.simulator, self.knobs, self.policy), self._adopt)

    def _adopt(self, choice: tuple[str, ReplayOptions] | None) -> None:
        if choice:
            self.policy, self.knobs = choice
            self.recompute()
