"""The lines that the gate shows in a client."""

import re
import time
from typing import TYPE_CHECKING

from ctxvet.agents.gate import Question
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.store.mailbox import Hold, HoldState
from ctxvet.text import duration, one_line, short

if TYPE_CHECKING:
    from ctxvet.store.events import Event
    from ctxvet.workflow.sessions.open_session import Snapshot

NO_RECORD = "The client has stored nothing of this session, so ctxvet has nothing to work on."
REQUEST_FILED = "The request is filed for the user's review. Nothing has changed yet; carry on."
_BAR_CELLS = 10
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]{21}")


def gauge(tokens: int, thresholds: Thresholds, measured: bool = True) -> str:
    filled = min(round(_BAR_CELLS * tokens / thresholds.window), _BAR_CELLS)
    bar = "█" * filled + "░" * (_BAR_CELLS - filled)
    size = f"{'' if measured else '~'}{short(tokens)}/{short(thresholds.window)}"
    state = thresholds.state(tokens).replace("_", "-")
    return f"{bar} {size} {state} · {_distance(tokens, thresholds)}"


def gauge_of(snapshot: "Snapshot") -> str:
    return gauge(snapshot.ledger.total, snapshot.thresholds, snapshot.ledger.measured)


def short_id(session_id: str) -> str:
    """Other kinds of id start with their time, which sessions may share."""
    return session_id[:8] if _RANDOM_UUID.fullmatch(session_id) else one_line(session_id, 100)


def open_the_app(session: Session) -> str:
    return f"In another terminal, run: ctxvet {short_id(session.id)}"


def countdown(agent: str, seconds: int | None) -> list[str]:
    if seconds is None:
        return []
    return [f"With no answer in {duration(seconds)}: a fold if that frees enough, or else {agent}'s own summary."]


def hold_status(hold: Hold, question: Question) -> str:
    app = f"run ctxvet {short_id(hold.session_id)}"
    if hold.state is HoldState.ASKING:
        return f"waiting for your approval · {app}"
    way_in = "/ctxvet to decide" if question.can_ask else app
    if hold.state is HoldState.REQUESTED:
        return f"the agent asks for a compaction · {way_in}"
    asks = f"asks again at {short(hold.ask_again_at)}" if hold.ask_again_at > hold.tokens else "at the hard limit"
    return f"compaction put off at {short(hold.tokens)} · {asks} · {way_in}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 else f"${amount:.3f}"


def landed(event: "Event", agent: str) -> str:
    """Returns the one line that says what a compaction did, on whose word, and how to take it back."""
    undo = f"ctxvet undo {event.event_id[:8]}"
    if event.unreviewed and event.event_type == "checkpoint":
        when = time.strftime("%b %d at %H:%M")
        return (
            f"{agent} wrote its own summary on {when}, and nobody has reviewed it. "
            f"ctxvet added your words and pins. To get the context back: {undo}"
        )
    consent = ", as nobody answered" if event.unreviewed else ""
    sizes = f"{short(event.before_tokens)} → ~{short(event.after_tokens)} tokens"
    return f"{event.name.capitalize()}, {sizes}{consent}. To take it back: {undo}"


def _distance(tokens: int, thresholds: Thresholds) -> str:
    if thresholds.automatic and not thresholds.note and tokens < thresholds.auto_compact:
        return f"{short(thresholds.auto_compact - tokens)} to auto-compact"
    return f"{short(max(thresholds.blocking - tokens, 0))} to the hard limit"
