"""Applies an approved plan to the conversation as the client holds it at this moment."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Attendance, Change, Gate, Question
from ctxvet.compaction.apply import apply
from ctxvet.compaction.cut import StaleCutError
from ctxvet.errors import CtxvetError, describe
from ctxvet.session.items import Body, Item, Kind
from ctxvet.store.mailbox import Mailbox, Order
from ctxvet.store.notes import Content
from ctxvet.text import one_line
from ctxvet.workflow import holds
from ctxvet.workflow.compact.deliver import archive_and_lay_out, with_result
from ctxvet.workflow.compact.landing import record_landings
from ctxvet.workflow.sessions.kept import keep_source
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot
from ctxvet.workflow.workspace import Workspace

from . import wording

_LANDING_SECONDS = 3
_GO_ON = "The context was full, and has now been compacted. Go on with the task from where it stopped."


def hand_over(
    live: Callable[[], OpenSession], stored: OpenSession, gate: Gate, question: Question, order: Order
) -> Answer:
    """`live` opens the conversation that the client holds, and `stored` is all that it has written down."""
    try:
        answer = _replace(live(), stored, gate, question, order)
    except (CtxvetError, OSError) as error:
        return turn_down(stored.workspace, order, describe(error))
    except Exception:
        holds.refuse(stored.workspace, order.event, "ctxvet failed while applying it")
        raise
    mailbox = holds.mailbox_of(stored)
    mailbox.release()
    has_folded = mailbox.memo().has_folded or bool(order.plan and order.plan.fold)
    mailbox.remember(handed_over=order.event, has_folded=has_folded, declined=0, declined_cold=0, declined_checkpoint=0)
    return answer


def turn_down(workspace: Workspace, order: Order | None, reason: str) -> Answer:
    if not (order and order.plan):
        return Answer("skip")
    reason = reason or holds.CLEARED
    holds.refuse(workspace, order.event, reason)
    return Answer("skip", f"ctxvet did not apply the approved change: {one_line(reason, 400)}")


def after_landing(opened: OpenSession, mailbox: Mailbox) -> Answer:
    """Says what landed. The notes change only now, when the session shows what was approved."""
    workspace = opened.workspace
    event, status = workspace.events.get(mailbox.memo().handed_over), "waiting"
    deadline = time.monotonic() + _LANDING_SECONDS
    while event and (status := holds.gate_status(workspace, event)) == "waiting" and time.monotonic() < deadline:
        time.sleep(0.05)
    opened.refresh()
    move_pins(opened)
    record_landings(workspace, opened.snapshot.session.lineage)
    if not event:  # the client's own summary, which the person allowed
        return Answer("say")
    mailbox.remember(handed_over="")
    if status == "waiting":
        return Answer("say", "The new context was handed over; `ctxvet log` will say whether it landed.")
    if status == "delivered":
        return Answer("say", wording.landed(event, opened.agent.name))
    warning = f"What you approved is not what {opened.agent.name} now holds ({status}). See `ctxvet gate status`."
    return Answer("say", warning, notice=warning, status="what landed is not what you approved · ctxvet log")


def move_pins(opened: OpenSession) -> None:
    """A client may give every message that it keeps a new id, and a pin must follow its message."""
    session = opened.snapshot.session
    if not opened.notes.pins() or not (earlier := opened.transcript.earlier(session, sized=False)):
        return
    copies = {_likeness(item): item.id for item in session.items}
    moved = {item.id: copies.get(_likeness(item), item.id) for item in earlier.items}

    def change(notes: Content) -> Content:
        return replace(notes, pins={moved.get(id, id): text for id, text in notes.pins.items()})

    opened.notes.update(change)


def _replace(opened: OpenSession, stored: OpenSession, gate: Gate, question: Question, order: Order) -> Answer:
    workspace, snapshot = opened.workspace, opened.snapshot
    event = workspace.events.get(order.event)
    if not question.can_substitute:
        raise CtxvetError("the client now runs without the plugin")
    if event is None or order.plan is None:
        raise CtxvetError("its event is not in the log")
    items = [entry.item for entry in snapshot.entries]
    if set(order.needs) - {item.id for item in items}:
        raise StaleCutError
    result = apply(snapshot.entries, order.plan, snapshot.family)
    parts, artifacts = archive_and_lay_out(opened, result)

    def keep_media(body: Body) -> str:
        pictures = workspace.archive.put_body("image", Body("", media=body.media))
        artifacts.extend(pictures)
        return f"[attached: {pictures[-1].path}]"

    context = gate.translate(question, Change(order.plan, items, parts, opened.body, keep_media))
    event = keep_source(stored, with_result(event, result, artifacts))
    holds.expect(opened, event, parts)
    workspace.events.record(replace(event, target_end=event.source_end))
    is_between_turns = question.fetched and question.trigger != "auto"
    prompt = _GO_ON if is_between_turns and _stopped_at_the_limit(snapshot) else ""
    text = wording.landed(event, opened.agent.name)
    if event.unreviewed and question.attendance is Attendance.HEADLESS:
        holds.mailbox_of(stored).put_notice(text)  # nobody would see it now
    return Answer("replace", text, context=context, prompt=prompt, status="")


def _stopped_at_the_limit(snapshot: Snapshot) -> bool:
    spoken = [item for item in snapshot.session.items if item.reply or item.kind in (Kind.USER, Kind.TOOL_RESULT)]
    return bool(spoken) and not spoken[-1].reply and snapshot.ledger.total >= snapshot.thresholds.blocking


def _likeness(item: Item) -> tuple[Kind, str, int]:
    return item.kind, item.tool_use_id, item.checksum
