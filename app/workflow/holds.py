"""The person's side of the gate: what a running client waits for, and the answers to it.

Approval uses this module, and the client's side (`workflow/gate/`) uses approval.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.registry import agent, open_transcript
from ctxvet.compaction.plan import Plan
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item, Kind
from ctxvet.store import places
from ctxvet.store.events import Event
from ctxvet.store.files import read_json, write_json
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Order, folder_of
from ctxvet.text import plural, sendable

from .sessions.open_session import OpenSession
from .workspace import Workspace

if TYPE_CHECKING:
    from ctxvet.agents.gate import Landing
    from ctxvet.transcripts.transcript import Part

CLIENT_SUMMARIZER = "client"  # of the fallback, where the client writes and installs the summary
_WRITING_SECONDS = 1
CLEARED = "the conversation was ended by /clear"


class _Expected(Struct, frozen=True):
    """Checksums of a context that was handed over. The file goes once the session is found to match them."""

    lines: set[int] = set()
    gone: set[int] = set()
    version: Literal[1] = 1


def mailbox_of(opened: OpenSession) -> Mailbox:
    return Mailbox(opened.workspace.data, opened.ref)


def pending_request(opened: OpenSession) -> Hold | None:
    """The session's hold, unless the person has put it off."""
    hold = mailbox_of(opened).held()
    return hold if hold and hold.state is not HoldState.DEFERRED else None


def mark_reviewed(opened: OpenSession) -> None:
    """Stops the gate's clock for some seconds. The app calls this while it has the session's review open."""
    mailbox = mailbox_of(opened)
    if mailbox.presence():
        mailbox.file("review").touch()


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
    """Returns what `gate_status` does, or why the event was refused."""
    workspace = opened.workspace
    status = gate_status(workspace, workspace.events.get(event.event_id) or event)
    if status != "waiting":
        return status
    verdict = next((found for found in workspace.events.read()[0] if found.about == event.event_id), None)
    return f"refused: {verdict.reason}" if verdict else status


def gate_status(workspace: Workspace, event: Event) -> str:
    """Returns "delivered" only once the session shows the approved context, and the two have been compared."""
    landing = _next_step(event)
    if not landing:
        return "waiting"
    if landing.end == landing.start:
        return "refused: the client went on without it"
    path = _expected_file(workspace, event)
    if not (expected := read_json(path, _Expected)):
        return "delivered"
    transcript = open_transcript(Path(event.target))
    if not (mismatch := _mismatch(expected, OpenSession(workspace, transcript.until(landing.end)))):
        path.unlink(missing_ok=True)
        return "delivered"
    status = transcript.ref.location.stat()
    is_being_written = status.st_size <= landing.end + 1 and time.time() - status.st_mtime < _WRITING_SECONDS
    return "waiting" if is_being_written else f"differs: {mismatch}"


def expect(opened: OpenSession, event: Event, after: "Sequence[Part]") -> None:
    """Notes what the landed context must hold (inserted text, the person's words) and lack (results that left)."""
    texts = [part.text or "" for part in after if part.item.kind is not Kind.TOOL_USE]
    texts += [opened.body(part.item).words for part in after if part.item.typed and part.text is None]
    gone = _results(opened.snapshot.session.items) - _results(part.item for part in after if part.text is None)
    write_json(_expected_file(opened.workspace, event), _Expected(_lines(texts), gone))


def _expected_file(workspace: Workspace, event: Event) -> Path:
    return folder_of(workspace.data) / f"{Path(event.event_id).name}.expected"


def _mismatch(expected: _Expected, held: OpenSession) -> str:
    items = [item for item in held.snapshot.session.items if item.recorded]
    missing = expected.lines - _lines(text for body in map(held.body, items) for text in (body.text, body.words))
    surplus = expected.gone & _results(items)
    faults = [f"it lacks {plural(len(missing), 'approved line')}"] if missing else []
    faults += [f"it holds {plural(len(surplus), 'result')} that should have left"] if surplus else []
    return ", and ".join(faults)


def _lines(texts: Iterable[str]) -> set[int]:
    """Clients join and split messages, so texts are compared line by line."""
    lines = {line.strip() for text in texts for line in sendable(text).splitlines()}
    return {crc32(line.encode(errors="replace")) for line in lines if line}


def _results(items: Iterable[Item]) -> set[int]:
    return _lines(item.tool_use_id for item in items if item.kind is Kind.TOOL_RESULT and not item.cleared)


def landed(event: Event) -> "Landing | None":
    """Where the session shows the context of a gate event."""
    landing = _next_step(event)
    return landing if landing and landing.end > landing.start else None


def was_passed_over(event: Event) -> bool:
    """Whether the client fetched the context, and then went on without it."""
    landing = _next_step(event)
    return landing is not None and landing.end == landing.start


def repeats(opened: OpenSession, position: int) -> Callable[[Item], bool]:
    """Tells the items from `position` on that a landing only repeated or inserted."""
    gate = opened.agent.gate(opened.workspace.data, places.config_file())
    return gate.repeats(opened.ref, position) if gate else lambda item: False


def _next_step(event: Event) -> "Landing | None":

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
