"""The client's own summary, with all that ctxvet can add to it."""

from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Attendance, Question
from ctxvet.compaction.strategies.registry import CHECKPOINT
from ctxvet.store.events import Event
from ctxvet.store.mailbox import Mailbox
from ctxvet.workflow.compact.carrying import carried_text
from ctxvet.workflow.compact.deliver import about_session
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.compact.landing import record_landings
from ctxvet.workflow.compact.propose import estimates
from ctxvet.workflow.holds import CLIENT_SUMMARIZER
from ctxvet.workflow.sessions.kept import keep_history, keep_source
from ctxvet.workflow.sessions.open_session import OpenSession

from . import wording


def addition(opened: OpenSession, question: Question) -> str:
    """The person's words, pins and live state, which a native summary would not keep verbatim."""
    record_landings(opened.workspace, opened.snapshot.session.lineage)
    return carried_text(Drafter(opened, opened.snapshot), question.max_addition)


def allowed(opened: OpenSession, question: Question, focus: str) -> Answer:
    """The person chose the client's own compaction."""
    keep_history(opened)
    return Answer("native", focus, addition=addition(opened, question), status="")


def unreviewed(opened: OpenSession, stored: OpenSession, mailbox: Mailbox, question: Question, focus: str) -> Answer:
    """Nobody answered. The log says so, and keeps the way back."""
    added = addition(opened, question)
    event = _record(opened, stored, question, added.encode(errors="replace"))
    notice = wording.landed(event, opened.agent.name)
    mailbox.remember(handed_over=event.event_id)
    if question.attendance is Attendance.HEADLESS or not question.can_substitute:
        mailbox.put_notice(notice)  # nobody would see it now
    status = f"unreviewed summary while you were away · ctxvet undo {event.event_id[:8]}"
    return Answer("native", focus, addition=added, notice=notice, status=status)


def _record(opened: OpenSession, stored: OpenSession, question: Question, added: bytes) -> Event:
    workspace = opened.workspace
    event = Event(
        event_type="checkpoint",
        trigger=question.trigger,
        route="gate",
        unreviewed=True,
        summarizer=CLIENT_SUMMARIZER,
        before_tokens=opened.snapshot.ledger.total,
        after_tokens=estimates(opened, opened.snapshot)[CHECKPOINT.key],
        constraints=tuple(opened.notes.pins().values()),
        summary_hash=workspace.events.digest(added),
        archived_artifacts=(workspace.archive.put("summary", added),),
    )
    event = keep_source(stored, about_session(stored, event))
    return workspace.events.record(replace(event, target=event.source, target_end=event.source_end))
