"""The replay's panes. Each shows a `Playback`."""

from bisect import bisect_right

from msgspec.structs import replace
from textual.message import Message

from ctxvet.ledger.entries import Entry, Ledger
from ctxvet.session.items import Kind
from ctxvet.simulation.narration import EventKind
from ctxvet.text import one_line, plural
from ctxvet.views import overview
from ctxvet.views.items import item_row
from ctxvet.views.simulation import dollars, event_lines
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.curves import draw_playhead, index_at
from ctxvet.widgets.lines import Line, spread, width_of, wrap
from ctxvet.widgets.rows import Rows
from ctxvet.workflow.sessions.open_session import Snapshot

from .state import SUMMARIES, Playback, Replay, happens

_PACE_CALLS = 21
_EVENT_INDENT = 7


class PolicyPane(Canvas):
    """What the policy does."""

    def show_playback(self, playback: Playback) -> None:
        replay = playback.replay
        line = [(f"{one_line(replay.run.policy.name)}  ", "bold accent"), (replay.description, "")]
        self.show(lambda width, height: wrap(line, width))


class GaugePane(Canvas):
    """The request at this call, and what the run has cost up to it."""

    def show_playback(self, playback: Playback) -> None:
        replay, frame, position = playback.replay, playback.frame, playback.position
        calls = tuple(replay.run.calls[max(position - _PACE_CALLS, 0) : position + 1])
        session = replace(replay.simulator.snapshot.session, calls=calls)
        snapshot = Snapshot(Ledger(session, (), frame.layers, frame.tokens, False), replay.thresholds)
        headline = overview.headline(snapshot, 0) + self._breaker(playback)
        spent = [(f"  {dollars(replay.costs.so_far[position])} so far", "muted")] if replay.costs else []

        def draw(width: int, height: int) -> list[Line]:
            first = spread(headline, spent, width) if width_of(headline + spent) <= width else headline
            return [first, *overview.gauge(frame.layers, replay.thresholds, width)]

        self.show(draw)

    @staticmethod
    def _breaker(playback: Playback) -> Line:
        breaker = playback.frame.breaker
        if breaker.open:
            return [("  ", ""), (" BREAKER OPEN ", "bold reverse danger")]
        return [(f"  ✕ {breaker.failures} of {breaker.limit}", "bold orange")] if breaker.failures else []


class ChartPane(Canvas):
    """The size of every call, with a playhead that a click moves."""

    class Sought(Message):
        """A click on the frame at `position`."""

        def __init__(self, position: int) -> None:
            super().__init__()
            self.position = position

    _frames = 0

    def show_playback(self, playback: Playback) -> None:
        series = playback.replay.series._replace(cursor=playback.position)
        self._frames = playback.last + 1
        self.show(lambda width, height: draw_playhead(series, width, height))

    def on_canvas_clicked(self, message: Canvas.Clicked) -> None:
        if self._frames:
            self.post_message(self.Sought(index_at(message.x, self._frames, self.size.width)))


class StoryPane(Rows):
    """A sentence for each event so far, with what it cost."""

    def __init__(self) -> None:
        super().__init__("replay-events", "What happened", cursor=False, empty="Reading the history…")
        self.add_class("pager")
        self.opening: list[str] = []
        self._told: tuple[Replay | None, int] = (None, 0)  # and at which width
        self._story: list[Line] = []
        self._starts: list[int] = []  # of the opening and of each eventful frame, and then the end

    def show_playback(self, playback: Playback) -> None:
        replay, width = playback.replay, max(self.row_width, 20)
        if replay is not self._told[0] or width != self._told[1]:
            self._tell(replay, width)
        latest = bisect_right(replay.eventful, playback.position)
        story, start, stop = self._story, self._starts[latest], self._starts[latest + 1]

        def draw(row: int, width: int) -> Line:
            return [(text, tone or ("bold" if row >= start else "muted")) for text, tone in story[row]]

        # The newest call's last events are those that stay in view.
        self.show(stop, draw, max(stop - self.size.height, 0) if latest else 0)

    def _tell(self, replay: Replay, width: int) -> None:
        self._told, self._starts = (replay, width), [0]
        opening = (*self.opening, *replay.simulator.caveats())
        self._story = [row for text in opening for row in wrap([(text, "italic")], width)]
        for index in replay.eventful:
            self._starts.append(len(self._story))
            self._story += [row for event in replay.run.frames[index].events for row in event_lines(event, width)]
            if cost := _cost_sentence(replay, index):
                first, *rest = wrap([(cost, "")], width - _EVENT_INDENT)
                self._story.append([("$ ".rjust(_EVENT_INDENT), "bold sand"), *first])
                self._story += [[(" " * _EVENT_INDENT, ""), *row] for row in rest]
        self._starts.append(len(self._story))


def _cost_sentence(replay: Replay, index: int) -> str:
    costs, frame = replay.costs, replay.run.frames[index]
    if not costs or not index or not frame.step.call or not happens(frame, EventKind.MICRO, *SUMMARIES):
        return ""
    summary = f"The summary costs {dollars(costs.summaries[index])}. " if index in costs.summaries else ""
    call = costs.calls[index]
    rewriting = f", of which {dollars(call.cache_write)} fills the cache again" if call.cache_write else ""
    return f"{summary}This call costs {dollars(call.total)}{rewriting}."


class ContextPane(Rows):
    """The items of the request, newest last."""

    def __init__(self) -> None:
        super().__init__("replay-context", "In the context", cursor=False)

    def show_playback(self, playback: Playback) -> None:
        entries = playback.replay.run.context(playback.position)
        cwd = playback.replay.simulator.snapshot.session.cwd
        largest = max((entry.tokens for entry in entries if entry.item.kind is not Kind.PREFIX), default=1)
        cleared = sum(entry.item.cleared for entry in entries)
        self.set_title(f"In the context: {plural(len(entries), 'item')}" + f", {cleared:,} cleared" * bool(cleared))
        self.show(len(entries), lambda row, width: item_row(_named(entries[row]), width, largest, cwd), len(entries))


def _named(entry: Entry) -> Entry:
    """A replay makes every summary as it would a checkpoint, but nobody has reviewed it."""
    return replace(entry, item=replace(entry.item, label="summary")) if entry.item.kind is Kind.SUMMARY else entry


class LayersPane(Rows):
    """The request by kind of content, largest first."""

    def __init__(self) -> None:
        super().__init__("replay-layers", "Layers", cursor=False)
        self.add_class("pager")

    def show_playback(self, playback: Playback) -> None:
        frame = playback.frame
        layers = sorted(frame.layers.items(), key=lambda pair: -pair[1])

        def draw(row: int, width: int) -> Line:
            layer, tokens = layers[row]
            look = overview.LAYER_LOOK[layer]
            return overview.share_row(look, overview.layer_name(layer), tokens, frame.tokens, layers[0][1], width)

        self.show(len(layers), draw)
