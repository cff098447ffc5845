"""The inspector on a live session: following it, answering the gate, and the ways on from it."""

import time
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType

from ctxvet.screens.base import Page
from ctxvet.session.context import moment
from ctxvet.session.tools import Role
from ctxvet.text import one_line, plural
from ctxvet.views import overview
from ctxvet.widgets.lines import Line, joined, spread
from ctxvet.workflow.sessions.open_session import OpenSession

from .follower import Followed, Follower
from .listing import Listing
from .timeline import Timeline

if TYPE_CHECKING:
    from ctxvet.workflow.gate.holds import Request
    from ctxvet.workflow.sessions.demo import Demo

_LIVE_SECONDS = 120
_PATIENCE_SECONDS = 0.5


class InspectorScreen(Timeline):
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
        Binding("r", "replay", "Replay under a policy, and compare policies"),
        Binding("A", "audit", "Audit past compactions"),
        Binding("M", "memory", "Session memory and pins"),
        Binding("h", "log", "History of approvals, and undo"),
        Binding("exclamation_mark", "problems", "Show what is wrong with the file"),
        Binding("o", "samples", "Open another sample"),
    ]

    def __init__(self, opened: OpenSession, demo: "Demo | None" = None) -> None:
        super().__init__(opened)
        self.demo = demo
        self._grew = 0.0
        self._unreviewed = False  # the gate holds a compaction that no review has shown yet
        self._followed: Followed | None = None
        self._follower = Follower(opened, self)

    def on_mount(self) -> None:
        self.relist(len(self.snapshot.entries))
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
        if before and earlier is not self.live:
            self._grew = time.time()
        order = ["ok", *self.live.thresholds.by_name()]
        if before and earlier.state in order and order.index(self.live.state) > order.index(earlier.state):
            self.app.bell()
            crossed = f"The session crossed the {overview.state_name(self.live.state)} line."
            keys = " m previews micro-compact, c drafts a checkpoint." * (self.is_active and not self.call)
            self.notify(crossed + keys, severity="warning", timeout=15)
        if earlier.session.compaction != self.live.session.compaction:
            self.reload_pins()  # the client gives the messages that it keeps new ids
        self.follow()
        if message.request != (before.request if before else None):
            self._announce(message.request)

    @property
    def _request(self) -> "Request | None":
        return self._followed.request if self._followed else None

    def _announce(self, request: "Request | None") -> None:
        from ctxvet.screens.review.screen import ReviewScreen

        reviews = [s for s in self.app.screen_stack if isinstance(s, ReviewScreen) and s.opened is self.opened]
        for review in reviews:
            review.set_request(request)
        self._unreviewed = request is not None and not reviews
        if request:
            self.app.bell()
            self._review_when_free()
        if self._unreviewed:
            self.tell("Claude Code wants to compact, and is held. The review opens when you are done here.")

    def _review_when_free(self) -> None:
        """Never over a question or a text field: the next keys would approve or reject it unseen."""
        from textual.widgets import TextArea

        if not self._unreviewed:
            return
        if isinstance(self.app.screen, Page) and not isinstance(self.app.focused, TextArea):
            self.action_checkpoint()
        else:
            self.set_timer(_PATIENCE_SECONDS, self._review_when_free)

    def draw(self) -> None:
        super().draw()
        if self.has_class("reading"):
            keys = [("↑↓", "scroll"), ("esc", "back")]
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
            way_back = "show all" if self.listing != Listing() else "the present" if self.call else ""
            keys = [
                *([("esc", way_back)] if way_back else []),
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

    def title_lines(self, width: int, height: int) -> list[Line]:
        followed, session = self._followed, self.live.session
        recent = bool(session.items) and time.time() - max(moment(session.items[-1].time), self._grew) < _LIVE_SECONDS
        status: list[Line] = [
            [(one_line(followed.trouble, 40), "bold danger")] if followed and followed.trouble else [],
            [(f"! {plural(len(session.problems), 'problem')}", "warn")] if session.problems else [],
            [("compaction held", "bold warn")] if followed and followed.request else [],
            [("● gated" if followed and followed.gated else "● live", "ok")]
            if recent or (followed and followed.gated)
            else [],
            self.position(),
        ]
        return [
            spread(
                [("ctxvet  ", "bold accent"), *overview.identity(self.live)],
                [(" ", ""), *joined(status)],
                width,
            )
        ]

    def open_entry(self) -> None:
        item = self.entry.item if self.entry and not self.has_class("reading") else None
        if item is None or item.tool.role is not Role.SUBAGENT:
            super().open_entry()
            return

        def find() -> OpenSession | None:
            subagent = self.opened.subagent(item)
            return subagent if subagent and subagent.glance() else None

        def show(subagent: OpenSession | None) -> None:
            if not self.is_active:
                return
            if subagent:
                self.app.push_screen(InspectorScreen(subagent))
                self.tell("This is the subagent's own context. Escape goes back.")
            else:
                self.tell("This subagent's transcript is not beside the session's.")
                Timeline.open_entry(self)

        self.background("subagent", find, show)

    def action_checkpoint(self, summarizer: str = "") -> None:
        from ctxvet.screens.review.screen import ReviewScreen

        request, self._unreviewed = self._request, False
        if not self.live.entries:
            self.tell("There is nothing to summarise yet.")
            return
        if self.call and not request:
            self.tell("A checkpoint is drafted from the present. Escape goes back to it.")
            return
        rounds = [entry.round for entry in self.marked] if len(self.marked) > 1 and not request else []
        span = (min(rounds), max(rounds)) if rounds else None
        self.app.push_screen(ReviewScreen(self.opened, self.choices.fates, span, request, summarizer))

    def action_replay(self) -> None:
        from ctxvet.screens.replay import ReplayScreen

        self.app.push_screen(ReplayScreen(self.opened))

    def action_audit(self) -> None:
        from ctxvet.screens.audit import AuditScreen

        self.app.push_screen(AuditScreen(self.opened))

    def action_memory(self) -> None:
        from ctxvet.screens.memory import MemoryScreen

        self.app.push_screen(MemoryScreen(self.opened), lambda _: self.reload_pins())

    def action_log(self) -> None:
        from ctxvet.screens.log import LogScreen

        self.app.push_screen(LogScreen(self.opened))

    def action_problems(self) -> None:
        from ctxvet.screens.reader import ReaderScreen

        self.app.push_screen(ReaderScreen("Problems in the file", "\n".join(map(str, self.live.session.problems))))

    def action_samples(self) -> None:
        from ctxvet.sample_sessions import NAMES
        from ctxvet.screens.dialogs import Choose

        options = [(name, live) for live in (False, True) for name in NAMES]

        def chosen(index: int | None) -> None:
            if index is not None and self.demo:
                self.app.push_screen(InspectorScreen(self.demo.open(*options[index]), self.demo))

        lines = [[(name, ""), ("  played as a growing file" * live, "muted")] for name, live in options]
        self.app.push_screen(Choose("Synthetic samples", lines), chosen)
