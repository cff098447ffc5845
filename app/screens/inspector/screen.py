"""The inspector on a live session: following it, moving along its history, and the ways on from it."""

import time
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType

from ...errors import CtxvetError
from ...ledger.advice import advise
from ...ledger.cache import Miss, Prices, misses
from ...ledger.entries import result_breakdown
from ...session.context import History, moment
from ...session.tools import SUBAGENTS
from ...store.prices import prices_for
from ...text import one_line, plural, short
from ...widgets.canvas import Canvas
from ...widgets.chart import draw_chart, span_at
from ...widgets.lines import Line, joined, spread, wrap
from ...workflow.opened import Opened, Snapshot
from ..views import overview
from .follower import Followed, Follower
from .recurring import Recurring
from .sidebar import Insights, SideRow, heading, pairs
from .workbench import Workbench

if TYPE_CHECKING:
    from ...workflow.demo import Demo
    from ...workflow.gate import Request

_LIVE_SECONDS = 120


class InspectorScreen(Workbench):
    HELP_TEXT = (
        "The gauge is the next request, stacked by layer, against the lines at which the client warns, "
        "compacts and refuses. Totals come from recorded usage; ~ marks an estimate, and the detail pane "
        "says where each figure comes from.\n"
        "The timeline has a column for each call: ▼ is a compaction, × a cache miss, ▲ the call shown.\n"
        "In the list, → is a tool call and ← its result. ✂ will be archived, ✕ dropped, ≈ left for a "
        "checkpoint; ◆ is pinned. The transcript itself is never modified."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "checkpoint", "Draft a checkpoint (of the selection, if extended)"),
        Binding("left_square_bracket,left", "step(-1)", "The call before", priority=True),
        Binding("right_square_bracket,right", "step(1)", "The call after", priority=True),
        Binding("left_curly_bracket", "step(-10)", "Ten calls back"),
        Binding("right_curly_bracket", "step(10)", "Ten calls on"),
        Binding("B", "biggest_jump", "Go to the biggest jump between calls"),
        Binding("r", "replay", "Replay under a policy, and compare policies"),
        Binding("A", "audit", "Audit past compactions"),
        Binding("M", "memory", "Session memory and pins"),
        Binding("h", "log", "History of approvals, and undo"),
        Binding("exclamation_mark", "problems", "Show what is wrong with the file"),
        Binding("o", "samples", "Open another sample"),
    ]

    def __init__(self, opened: Opened, demo: "Demo | None" = None) -> None:
        super().__init__(opened)
        self.demo = demo
        self.live = self.snapshot
        self.history, self._costs = History(self.snapshot.session.calls), list[float | None]()
        self._misses: dict[int, Miss] = {}
        self._indexed: float | None = 0  # how far, until the history is complete
        self._call: int | None = None
        self._followed: Followed | None = None
        self._follower = Follower(opened, self)
        self._insights = Recurring(self, "insights", self._find_insights, self._learn)
        self._history = Recurring(self, "history", self._find_history, self._index)
        self._outlook = Recurring(self, "outlook", self._find_outlook, self._look_out)
        self._charted: tuple[object, ...] = ()

    def on_mount(self) -> None:
        self.relist(len(self.snapshot.entries))
        self.draw()
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        self._follower.start()

    def on_unmount(self) -> None:
        self._follower.stop()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "samples":
            return self.demo is not None
        return bool(self.live.session.problems) if action == "problems" else super().check_action(action, parameters)

    def on_followed(self, message: Followed) -> None:
        before, self._followed = self._followed, message
        earlier, self.live = self.live, message.snapshot
        order = ["ok", *self.live.lines.lines()]
        if before and earlier.state in order and order.index(self.live.state) > order.index(earlier.state):
            self.app.bell()
            crossed = f"The session crossed the {overview.state_name(self.live.state)} line."
            self.notify(f"{crossed} m previews micro-compact, c drafts a checkpoint.", severity="warning", timeout=15)
        if earlier.session.compaction != self.live.session.compaction:
            self.reload_pins()  # the client gives the messages that it keeps new ids
        if self._call is None:
            self._show(self.live)
        self._history.request()
        if message.request and (not before or not before.request or before.request.id != message.request.id):
            self.app.bell()
            if self.is_current:
                self.action_checkpoint()
            else:
                self.tell("Claude Code wants to compact, and is held. Press c in the inspector to review.")

    def _show(self, snapshot: Snapshot, select: str | None = None) -> None:
        following = (
            self.messages.index >= len(self.rows) - 1 and not self.listing.notes() and not self.has_class("reading")
        )
        self.snapshot = snapshot
        self.relist(select or (len(snapshot.entries) if following else None))
        self.draw()
        self._insights.request()

    def _find_insights(self) -> Insights:
        ledger, lines = self.snapshot.ledger, self.snapshot.lines
        return Insights(result_breakdown(ledger.entries), advise(ledger, lines, self.opened.workspace.settings.micro))

    def _learn(self, insights: Insights) -> None:
        self.insights = insights
        self.draw_side()

    def _find_history(self) -> tuple[History, dict[int, Miss]]:
        def progress(share: float) -> None:
            if not self.post_message(self.Finished(lambda: self._progress(share))):
                raise CtxvetError("closed")  # ends a long pass when the screen has gone

        history = self.opened.history(progress)
        return history, misses(history.calls, {before for before, _ in history.compactions})

    def _progress(self, share: float) -> None:
        if self._indexed is not None and share - self._indexed >= 0.05:
            self._indexed = share
            self.title_bar.show(self._title_lines)

    def _index(self, found: tuple[History, dict[int, Miss]]) -> None:
        (self.history, self._misses), self._indexed = found, None
        if self._call and self._call > len(self.history.calls):  # the file was cut short
            self.go_to_call(None)
        self.draw()
        self._outlook.request()

    def _find_outlook(self) -> tuple[dict[str, int], list[float | None], Prices | None]:
        from ...workflow.outlook import would_free
        from ...workflow.usage import usage_of

        return (
            would_free(self.opened, self.live),
            usage_of(self.history).costs,
            prices_for(self.live.session.model),
        )

    def _look_out(self, found: tuple[dict[str, int], list[float | None], Prices | None]) -> None:
        self.would_free, self._costs, self.prices = found
        self.draw_side()

    @property
    def is_settled(self) -> bool:
        """Everything that is worked out in the background is on the screen."""
        passes = (self._insights, self._history, self._outlook)
        return self._indexed is None and not any(recurring.busy for recurring in passes)

    def draw(self) -> None:
        super().draw()
        self.title_bar.show(self._title_lines)
        if self._charted != (charted := (id(self.history), self.snapshot.lines, self._call)):
            self._charted = charted
            self.timeline.show(self._timeline_lines)
        if self.has_class("reading"):
            keys = [("↑ down", "scroll"), ("esc", "back")]
        elif self.preview:
            keys = [
                ("a", "approve"),
                ("w", "rule"),
                ("- +", "number"),
                ("space", "toggle"),
                ("u", "undo"),
                ("esc", "back"),
            ]
            keys += [("T", "whole tool"), ("p", "pin"), ("3", "archive"), ("4", "drop"), ("U", "redo")]
            keys += [("x", "export JSON")] if self.preview.selector.rule.is_the_apis else []
        else:
            keys = [
                ("m", "micro-compact"),
                ("c", "checkpoint"),
                *([("t", "tour")] if self.demo else []),
                ("/", "search"),
            ]
            keys += [
                ("[ ]", "call"),
                ("p", "pin"),
                ("s", "sort"),
                ("f", "filter"),
                ("r", "replay"),
                ("g", "group"),
            ]
            keys += [("d", "duplicates"), ("A", "audit"), ("M", "memory"), ("h", "history"), ("q", "leave")]
        self.keybar.show_keys(*keys, ("?", "help"))

    def _title_lines(self, width: int, height: int) -> list[Line]:
        followed, session, count = self._followed, self.live.session, len(self.history.calls)
        recent = bool(session.items) and time.time() - moment(session.items[-1].time) < _LIVE_SECONDS
        status: list[Line] = [
            [(one_line(followed.trouble, 40), "bold danger")] if followed and followed.trouble else [],
            [(f"! {plural(len(session.problems), 'problem')}", "warn")] if session.problems else [],
            [("compaction held", "bold warn")] if followed and followed.request else [],
            [("● gated" if followed and followed.gated else "● live", "ok")]
            if recent or (followed and followed.gated)
            else [],
        ]
        if self._indexed is not None:
            status.append([(f"indexing {self._indexed:.0%}", "muted")])
        elif self._call:
            status.append([(f" call {self._call:,} of {count:,} ", "bold reverse warn")])
        else:
            status.append([(plural(count, "call"), "muted")])
        return [
            spread(
                [("ctxvet  ", "bold accent"), *overview.identity(self.live)],
                [(" ", ""), *joined(status)],
                width,
            )
        ]

    def _timeline_lines(self, width: int, height: int) -> list[Line]:
        cursor = self._call - 1 if self._call else None
        return draw_chart(overview.timeline(self.history, self._misses, self.snapshot.lines, cursor), width, height)

    def side_rows(self, width: int, height: int) -> list[SideRow]:
        rows, calls = super().side_rows(width, height), self.history.calls
        index = (self._call or len(calls)) - 1
        if self._indexed is not None or not 0 <= index < len(calls):
            return rows
        call = calls[index]
        figures = [("cache read", f"{call.cache_read:,}"), ("cache write", f"{call.cache_write:,}")]
        figures += [
            ("uncached", f"{call.uncached:,}"),
            ("output", f"{call.output:,}{'' if call.final else '+'}"),
        ]
        if index < len(self._costs) and (cost := self._costs[index]) is not None:
            figures.append(("at list prices", f"${cost:.3f}"))
            figures.append(("all calls so far", f"${sum(filter(None, self._costs[: index + 1])):,.2f}"))
        about = [heading(f"Call {index + 1:,}", width), *pairs(figures, width)]
        if miss := self._misses.get(index):
            about[1:1] = map(SideRow, wrap([(f"× missed {short(miss.tokens)}: {miss.cause}", "warn")], width))
        lines = self.snapshot.lines
        window = [
            heading("Window", width),
            *map(SideRow, wrap([(f"From {lines.source}. {lines.note}", "muted")], width)),
        ]
        return about + rows + window if self._call and not self.preview else rows + about + window

    def go_to_call(self, number: int | None, to_largest: bool = False) -> None:
        if self._indexed is not None:
            self.tell("The history is still being indexed.")
            return
        self._call = number = number if number is None or number <= len(self.history.calls) else None
        self.title_bar.show(self._title_lines)
        self.timeline.show(self._timeline_lines)

        def show(snapshot: Snapshot) -> None:
            added = [entry for entry in snapshot.entries if entry.round == snapshot.entries[-1].round]
            self._show(snapshot, max(added, key=lambda entry: entry.tokens).item.id if to_largest and added else None)

        def gone(message: str) -> None:
            self.complain(message)
            self._call = None
            self._show(self.live)

        if number:
            self.background("call", lambda: self.opened.at(number), show, gone)
        else:
            self.workers.cancel_group(self, "call")
            show(self.live)

    def action_step(self, calls: int) -> None:
        self.go_to_call(max((self._call or len(self.history.calls) + 1) + calls, 1))

    def action_biggest_jump(self) -> None:
        calls = self.history.calls
        if len(calls) > 1:
            self.go_to_call(1 + max(range(1, len(calls)), key=lambda i: calls[i].input - calls[i - 1].input), True)

    def on_canvas_clicked(self, message: Canvas.Clicked) -> None:
        if message.canvas is self.timeline and (
            span := span_at(message.x, len(self.history.calls), self.timeline.size.width)
        ):
            self.go_to_call(span.start + 1)

    def step_back(self) -> bool:
        if super().step_back():
            return True
        if in_the_past := self._call is not None:
            self.go_to_call(None)
        return in_the_past

    def open_entry(self) -> None:
        item = self.entry.item if self.entry and not self.has_class("reading") else None
        if item is None or item.label not in SUBAGENTS:
            super().open_entry()
            return

        def find() -> Opened | None:
            subagent = self.opened.subagent(item)
            return subagent if subagent and subagent.glance() else None

        def show(subagent: Opened | None) -> None:
            if subagent:
                self.app.push_screen(InspectorScreen(subagent))
                self.tell("This is the subagent's own context. Escape goes back.")
            else:
                self.tell("This subagent's transcript is not beside the session's.")
                Workbench.open_entry(self)

        self.background("subagent", find, show)

    def action_checkpoint(self, summarizer: str = "") -> None:
        from ..review.screen import ReviewScreen

        request: Request | None = self._followed.request if self._followed else None
        if self._call and not request:
            self.tell("A checkpoint is drafted from the present. Escape goes back to it.")
            return
        rounds = [entry.round for entry in self.marked] if len(self.marked) > 1 and not request else []
        span = (min(rounds), max(rounds)) if rounds else None
        self.app.push_screen(ReviewScreen(self.opened, self.choices.fates, span, request, summarizer))

    def action_replay(self) -> None:
        from ..replay import ReplayScreen

        self.app.push_screen(ReplayScreen(self.opened))

    def action_audit(self) -> None:
        from ..audit import AuditScreen

        self.app.push_screen(AuditScreen(self.opened))

    def action_memory(self) -> None:
        from ..memory import MemoryScreen

        self.app.push_screen(MemoryScreen(self.opened), lambda _: self.reload_pins())

    def action_log(self) -> None:
        from ..log import LogScreen

        self.app.push_screen(LogScreen(self.opened))

    def action_problems(self) -> None:
        from ..reader import ReaderScreen

        self.app.push_screen(ReaderScreen("Problems in the file", "\n".join(map(str, self.live.session.problems))))

    def action_samples(self) -> None:
        from ...sample_sessions import NAMES
        from ..dialogs import Choose

        options = [(name, live) for live in (False, True) for name in NAMES]

        def chosen(index: int | None) -> None:
            if index is not None and self.demo:
                self.app.push_screen(InspectorScreen(self.demo.open(*options[index]), self.demo))

        lines = [[(name, ""), ("  played as a growing file" * live, "muted")] for name, live in options]
        self.app.push_screen(Choose("Synthetic samples", lines), chosen)
