"""How long the gate waits for an answer, and when it asks again."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ctxvet.agents.gate import Attendance
from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.settings import GateSettings
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Order, Presence

LIKE_CLIENT = {Attendance.ASKS: None, Attendance.AUTO: 300, Attendance.HEADLESS: 0}
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 2
_STEPS_IN_A_WINDOW = 10


def patience(settings: GateSettings, attendance: Attendance) -> int | None:
    """Seconds until the fallback; None for as long as it takes."""
    if settings.wait == "like-client":
        return LIKE_CLIENT[attendance]
    return None if settings.wait == "forever" else settings.wait


def ask_again_at(tokens: int, thresholds: Thresholds) -> int:
    """At most halfway to the hard limit, since the client's count of a fresh result may be well above ours."""
    if tokens < thresholds.auto_compact:
        return thresholds.auto_compact
    room = max(thresholds.blocking - tokens, 0)
    return tokens + min(thresholds.window // _STEPS_IN_A_WINDOW, room // 2)


def stays_deferred(hold: Hold, tokens: int) -> bool:
    """A client that asks twice at one size has had its request refused, and can go no further."""
    return hold.state is HoldState.DEFERRED and tokens != hold.tokens and tokens < hold.ask_again_at


def wait_for_order(mailbox: Mailbox, deadline: float | None, reporting: bool) -> Order | None:
    """None once the deadline has passed. With `reporting`, the wait itself shows that the client is alive."""
    parent, next_report = os.getppid(), time.monotonic() + _REPORT_SECONDS
    while not (order := mailbox.take_order()):
        if deadline is not None and time.time() >= deadline:
            return None
        if os.getppid() != parent:
            raise CtxvetError("the client ended while it was held")
        if reporting and time.monotonic() >= next_report:
            _report(mailbox)
            next_report = time.monotonic() + _REPORT_SECONDS
        time.sleep(_POLL_SECONDS)
    return order


@contextmanager
def present(mailbox: Mailbox) -> Iterator[None]:
    """Stands in for a shim that reports nothing itself."""
    _report(mailbox)
    try:
        yield
    finally:
        mailbox.file("presence").unlink(missing_ok=True)


def _report(mailbox: Mailbox) -> None:
    mailbox.put_presence(Presence(str(mailbox.session), can_substitute=False))
