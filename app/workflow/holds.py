"""The person's side of the gate: what a running client waits for, and the answers to it.

Approval uses this module, and the client's side (`workflow/gate/`) uses approval.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxvet.agents.registry import open_transcript
from ctxvet.compaction.plan import Plan
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item
from ctxvet.store import places
from ctxvet.store.events import Event
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Order

from .sessions.open_session import OpenSession
from .workspace import Workspace

if TYPE_CHECKING:
    from ctxvet.agents.gate import Landing

CLIENT_SUMMARIZER = "client"  # of the fallback, where the client writes and installs the summary
CLEARED = "the conversation was ended by /clear"


def mailbox_of(opened: OpenSession) -> Mailbox:
    return Mailbox(opened.workspace.data, opened.ref)


def pending_request(opened: OpenSession) -> Hold | None:
    """The session's hold, unless the person has put it off."""
    hold = mailbox_of(opened).held()
    return hold if hold and hold.state is not HoldState.DEFERRED else None


def is_gated(opened: OpenSession) -> bool:
    """Whether an approval can land in the running session."""
    return mailbox_of(opened).gated


def is_held_by_hook(opened: OpenSession) -> bool:
    """Whether a client waits that can only resume a new session."""
    mailbox = mailbox_of(opened)
    return mailbox.held() is not None and not mailbox.gated


def takes_gate(opened: OpenSession) -> bool:
    """Whether an approval goes into the running session, as opposed to a new one."""
    presence = None if opened.workspace.out else mailbox_of(opened).presence()
    if presence and presence.cleared:
        raise CtxvetError(f"{CLEARED}; resume it first, or write a new session with --out")
    return presence is not None and presence.can_substitute


def reject(opened: OpenSession) -> None:
    """Not now: the agent works on, and the gate asks again as the context grows."""
    mailbox = mailbox_of(opened)
    if hold := mailbox.held():
        mailbox.put_hold(replace(hold, state=HoldState.DEFERRED))
        if hold.state is HoldState.ASKING and not mailbox.order():
            mailbox.put_order(Order(later=True))


def allow_native(opened: OpenSession) -> None:
    """Let the client write its own summary, this once."""
    mailbox = mailbox_of(opened)
    hold = mailbox.held()
    if not hold and not mailbox.gated:
        raise CtxvetError("no running client is held by the gate in this session")
    _place(opened, Order(focus=hold.focus if hold else ""))


def send(opened: OpenSession, event: Event, plan: Plan, needs: tuple[str, ...]) -> Event:
    """Record the event, and leave the plan for the shim to fetch."""
    workspace = opened.workspace
    event = workspace.events.record(replace(event, route="gate", target=event.source))
    try:
        _place(opened, Order(plan, event.event_id, needs))
    except OSError:
        refuse(workspace, event.event_id, "it could not be left for the client")
        raise
    return event


def send_resume(opened: OpenSession, command: str) -> None:
    """Tell a client that a hook holds what to type, to go on in the approved session."""
    _place(opened, Order(resume=command))


def withdraw(workspace: Workspace, event: Event) -> bool:
    """False where the client has fetched it already."""
    mailbox = Mailbox(workspace.data, open_transcript(Path(event.source)).ref)
    order = mailbox.order()
    return order is not None and order.event == event.event_id and mailbox.take_order() is not None


def refuse(workspace: Workspace, event_id: str, reason: str) -> None:
    if event := workspace.events.get(event_id):
        workspace.events.record(
            Event(
                event_type="refused",
                route="gate",
                session=event.session,
                lineage=event.lineage,
                title=event.title,
                source=event.source,
                about=event_id,
                reason=reason,
            )
        )


def delivery_status(opened: OpenSession, event: Event) -> str:
    """One of "waiting", "delivered" (only when the transcript shows it) and "refused: reason"."""
    events = opened.workspace.events.read()[0]
    current = next((found for found in events if found.event_id == event.event_id), event)
    if landed(current):
        return "delivered"
    verdict = next((found for found in events if found.about == event.event_id), None)
    return f"refused: {verdict.reason}" if verdict else undelivered_status(current)


def landed(event: Event) -> "Landing | None":
    """Where the session shows the context of a gate event."""
    landing = _next_step(event)
    return landing if landing and landing.end > landing.start else None


def was_passed_over(event: Event) -> bool:
    """Whether the client fetched the context, and then went on without it."""
    landing = _next_step(event)
    return landing is not None and landing.end == landing.start


def undelivered_status(event: Event) -> str:
    return "refused: the client went on without it" if was_passed_over(event) else "waiting"


def repeats(opened: OpenSession, position: int) -> Callable[[Item], bool]:
    """Tells the items from `position` on that a landing only repeated or inserted."""
    gate = opened.agent.gate(opened.workspace.data, places.config_file())
    return gate.repeats(opened.ref, position) if gate else lambda item: False


def _next_step(event: Event) -> "Landing | None":
    from ctxvet.agents.registry import agent

    if event.route != "gate" or not event.target_end:  # which is set when the shim fetches the plan
        return None
    try:
        session = open_transcript(Path(event.target)).ref
    except (CtxvetError, OSError):
        return None
    gate = agent(session.agent).gate(places.data_folder(), places.config_file())
    return gate.landing(session, event.target_end, native=event.summarizer == CLIENT_SUMMARIZER) if gate else None


def _place(opened: OpenSession, order: Order) -> None:
    mailbox = mailbox_of(opened)
    if earlier := mailbox.take_order():
        refuse(opened.workspace, earlier.event, "a later decision took its place")
    mailbox.release()
    mailbox.put_order(order)
