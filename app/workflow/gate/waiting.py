"""How long the gate waits for an answer, and when it asks again."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from ctxvet.agents.gate import Attendance, Question
from ctxvet.errors import CtxvetError
from ctxvet.settings import GateSettings
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Order, Presence
from ctxvet.workflow import holds
from ctxvet.workflow.sessions.open_session import OpenSession

_LIKE_CLIENT = {Attendance.ASKS: None, Attendance.AUTO: 300, Attendance.HEADLESS: 0}
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 2
_STEPS_IN_A_WINDOW = 10


def patience(settings: GateSettings, attendance: Attendance) -> int | None:
    """Returns the seconds until the fallback; None for as long as it takes."""
    if settings.wait == "like-client":
        return _LIKE_CLIENT[attendance]
    return None if settings.wait == "forever" else settings.wait


def note_return(opened: OpenSession, mailbox: Mailbox, question: Question) -> None:
    """The person is back once they have answered, run a command or typed a message since the unanswered wait."""
    if not (since := mailbox.memo().away_from):
        return
    has_answered = question.event == "menu" or (question.event == "choice" and question.choice != "timeout")
    is_repeat = holds.repeats(opened, since)
    items = opened.refresh().session.items
    if has_answered or any(item.typed and item.position >= since and not is_repeat(item) for item in items):
        mailbox.remember(away_from=0)


class Wait:
    """The hold on a running compaction, and its clock."""

    def __init__(self, opened: OpenSession, mailbox: Mailbox, question: Question, focus: str) -> None:
        self.opened, self.mailbox, self.question, self.focus = opened, mailbox, question, focus
        self.patience = patience(opened.workspace.settings.gate, question.attendance)
        if question.event != "compact" and question.choice not in ("timeout", "order"):
            self.patience = None  # somebody has answered
        elif question.trigger == "auto" and mailbox.memo().away_from and not mailbox.is_reviewed():
            self.patience = 0

    def hold(self) -> Hold:
        """Shows that the agent is stopped. Each new dialog gets the whole time."""
        snapshot = self.opened.snapshot
        hold = replace(
            self.mailbox.last_hold() or Hold(self.question.trigger, self.focus),
            state=HoldState.ASKING,
            session_id=snapshot.session.id,
            title=snapshot.session.title,
            agent=self.opened.agent.key,
            tokens=snapshot.ledger.total,
            deadline=None if self.patience is None else time.time() + self.patience,
        )
        return self.mailbox.put_hold(hold)

    def defer(self) -> Hold:
        """Asks again at most halfway to the hard limit, since the client may count a fresh result well above us."""
        hold, thresholds = self.hold(), self.opened.snapshot.thresholds
        room = max(thresholds.blocking - hold.tokens, 0)
        again = hold.tokens + min(thresholds.window // _STEPS_IN_A_WINDOW, room // 2)
        if hold.tokens < thresholds.auto_compact:
            again = thresholds.auto_compact
        return self.mailbox.put_hold(replace(hold, state=HoldState.DEFERRED, deadline=None, ask_again_at=again))

    def still_deferred(self) -> Hold | None:
        """A client that asks twice at one size has had its request refused, and can go no further."""
        hold, tokens = self.mailbox.last_hold(), self.opened.snapshot.ledger.total
        if not hold or hold.state is not HoldState.DEFERRED or self.question.trigger != "auto":
            return None
        if tokens == hold.tokens or tokens >= hold.ask_again_at:
            return None
        return self.mailbox.put_hold(replace(hold, tokens=tokens))

    def orders(self) -> Iterator[Order]:
        """Yields each decision that is made elsewhere, until the time is up."""
        mailbox = self.mailbox
        parent, reported, deadline = os.getppid(), time.time(), self.hold().deadline
        while deadline is None or time.time() < deadline:
            if os.getppid() != parent:
                raise CtxvetError("the client ended while it was held")
            if time.time() - reported > _REPORT_SECONDS:
                _report(mailbox, self.question)
                reported = time.time()
            if order := mailbox.take_order():
                yield order
                self.patience = None  # somebody has answered
                deadline = None if order.resume else self.hold().deadline
            if deadline and mailbox.is_reviewed():
                deadline = time.time() + (self.patience or 0)
            time.sleep(_POLL_SECONDS)


@contextmanager
def present(mailbox: Mailbox, question: Question) -> Iterator[None]:
    """Shows that the client runs while it waits for an answer, where its shim cannot."""
    has_reported = _report(mailbox, question)
    try:
        yield
    finally:
        if has_reported:
            mailbox.file("presence").unlink(missing_ok=True)


def _report(mailbox: Mailbox, question: Question) -> bool:
    if question.can_substitute and question.reports:
        return False
    mailbox.put_presence(Presence(str(mailbox.session), can_substitute=question.can_substitute))
    return True
