"""What a live session has to tell the person, on whichever screen they are."""

from collections.abc import Callable

from ctxvet.screens.base import Page
from ctxvet.store.mailbox import Hold
from ctxvet.text import one_line
from ctxvet.views.overview import state_name
from ctxvet.workflow.sessions.open_session import OpenSession

from .follower import DELETED
from .state import InspectorState

_PATIENCE_SECONDS = 0.5
_LONG_NOTICE_SECONDS = 15


class Alerts:
    """Announces a crossed line, a failure to follow, a new session and a held compaction."""

    def __init__(self, page: Page, opened: OpenSession, review: Callable[[], object]) -> None:
        self._page, self._opened, self._review = page, opened, review
        self.is_unreviewed = False  # The gate holds a compaction that no review has shown yet.

    def announce(self, earlier: InspectorState, state: InspectorState) -> None:
        before, now = earlier.status, state.status
        if state.grew_at != earlier.grew_at:
            self._crossed_line(earlier, state)
        if now.trouble not in ("", DELETED, before.trouble):
            self._page.complain(f"the session cannot be followed: {now.trouble}")
        if now.successor and now.successor is not before.successor:
            title = one_line(now.successor.snapshot.session.title, 60) or "untitled"
            text = f"A new session has begun here ({title}). {self._page.key('inspector.successor')} follows it."
            self._page.notify(text, markup=False, timeout=_LONG_NOTICE_SECONDS)
        if now.hold != before.hold:
            self._held(now.hold, is_new=not (now.hold and before.hold and now.hold.id == before.hold.id))

    def _crossed_line(self, earlier: InspectorState, state: InspectorState) -> None:
        page, order = self._page, ["ok", *state.live.thresholds.by_name()]
        if earlier.live.state not in order or order.index(state.live.state) <= order.index(earlier.live.state):
            return
        text = f"The session crossed the {state_name(state.live.state)} line."
        if page.is_active and not state.call:
            text += f" {page.key('inspector.deep')} previews a fold,"
            text += f" {page.key('inspector.checkpoint')} drafts a checkpoint."
        page.app.bell()
        page.app.clear_notifications()  # One fast turn can cross four lines.
        page.notify(text, severity="warning", markup=False, timeout=_LONG_NOTICE_SECONDS)

    def _held(self, hold: Hold | None, is_new: bool) -> None:
        from ctxvet.screens.review.screen import ReviewScreen

        stack = self._page.app.screen_stack
        reviews = [screen for screen in stack if isinstance(screen, ReviewScreen) and screen.opened is self._opened]
        for review in reviews:
            review.set_request(hold)
        if not is_new:
            return
        self.is_unreviewed = hold is not None and not reviews
        if hold:
            self._page.app.bell()
            self._review_when_free()
        if self.is_unreviewed:
            agent = self._opened.agent.name
            self._page.tell(f"{agent} wants to compact, and is held. The review opens when you are done here.")

    def _review_when_free(self) -> None:
        """Opens the review, but never over a question or a text field: the next keys would answer it unseen."""
        app = self._page.app
        if not self.is_unreviewed:
            return
        if isinstance(app.screen, Page) and not app.screen.is_typing:
            self._review()
        else:
            self._page.set_timer(_PATIENCE_SECONDS, self._review_when_free)
