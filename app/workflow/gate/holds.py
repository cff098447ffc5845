"""The person's side of the gate: what a running client waits for, and the answers to it."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.claude_code.gate.landing import Landing, landing_after
from ctxvet.compaction.plan import Plan
from ctxvet.errors import CtxvetError
from ctxvet.store.events import Event
from ctxvet.store.mailbox import Hold, Mailbox, Order
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

CLEARED = "the conversation was ended by /clear"


class Request(Struct, frozen=True):
    id: str  # stable while one hold lasts
    trigger: str  # "auto", "manual" or "agent"
    focus: str


def pending_request(opened: OpenSession) -> Request | None:
    hold = _current_hold(opened)
    return Request(hold.id, hold.trigger, hold.focus) if hold and not hold.decided else None


def is_gated(opened: OpenSession) -> bool:
    """Whether a running client has the plugin loaded for this session."""
    return _mailbox(opened).gated


def is_held_by_hook(opened: OpenSession) -> bool:
    hold = _current_hold(opened)
    return hold is not None and hold.by_hook


def reject(opened: OpenSession) -> None:
    """The client stays held, but asks again only on /compact or through the agent."""
    close_request(opened)


def allow_native(opened: OpenSession) -> None:
    """Let the client write its own summary, this once."""
    hold = _current_hold(opened)
    if not hold and not is_gated(opened):
        raise CtxvetError("no running client is held by the gate in this session")
    _place(opened, Order(focus=hold.focus if hold else ""))


def close_request(opened: OpenSession) -> None:
    if hold := _current_hold(opened):
        _mailbox(opened).put_hold(replace(hold, decided=True))


def takes_gate(opened: OpenSession) -> bool:
    """Whether an approval goes into the running session, as opposed to a new file."""
    presence = None if opened.workspace.out else _mailbox(opened).presence()
    if presence and presence.cleared:
        raise CtxvetError(f"{CLEARED}; resume it first, or write a new session with --out")
    return presence is not None


def send(opened: OpenSession, event: Event, plan: Plan, needs: tuple[str, ...]) -> Event:
    """Record the event, and leave the plan for the plugin to fetch."""
    workspace = opened.workspace
    event = workspace.events.record(replace(event, route="gate", target=event.source))
    try:
        _place(opened, Order(plan, event.event_id, needs))
    except OSError:
        refuse(workspace, event.event_id, "it could not be left for the client")
        raise
    return event


def withdraw(workspace: Workspace, event: Event) -> bool:
    """False where the client has fetched it already."""
    mailbox = Mailbox(workspace.data, Path(event.source))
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


def landed(event: Event) -> Landing | None:
    """Where the transcript shows the context of a gate event."""
    landing = _next_step(event)
    return landing if landing and landing.end > landing.start else None


def undelivered_status(event: Event) -> str:
    step = _next_step(event)
    return "refused: the client went on without it" if step and step.end == step.start else "waiting"


def _next_step(event: Event) -> Landing | None:
    # `target_end` is set when the plugin fetches the plan.
    fetched = event.route == "gate" and event.target_end and Path(event.target).is_file()
    return landing_after(Path(event.target), event.target_end) if fetched else None


def _place(opened: OpenSession, order: Order) -> None:
    mailbox = _mailbox(opened)
    if earlier := mailbox.take_order():
        refuse(opened.workspace, earlier.event, "a later decision took its place")
    close_request(opened)
    mailbox.put_order(order)


def _current_hold(opened: OpenSession) -> Hold | None:
    mailbox = _mailbox(opened)
    hold = mailbox.hold()
    if hold is None or not (opened.is_own if hold.by_hook else mailbox.gated):
        return None
    compaction = opened.snapshot.session.compaction
    return None if compaction and compaction.position >= hold.offset else hold


def _mailbox(opened: OpenSession) -> Mailbox:
    return Mailbox(opened.workspace.data, opened.path)
