"""The client's side of the gate: answers to the plugin and to the command hooks."""

from pathlib import Path

from ctxvet.agents.claude_code.gate.landing import compacted_since
from ctxvet.agents.claude_code.gate.protocol import Answer, HookInput, Message, Question
from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.memory import injection
from ctxvet.errors import CtxvetError, describe
from ctxvet.session import marks
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import Hold, Mailbox, Order
from ctxvet.text import one_line
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .holds import CLEARED, refuse


def answer(workspace: Workspace, question: Question) -> Answer:
    mailbox = Mailbox(workspace.data, SessionRef("claude-code", Path(question.transcript)))
    if question.event == "request":
        _hold(mailbox, "agent", question.focus)
        return Answer("skip", f"The agent asks for a compaction. {_how_to_review(mailbox)}")
    if question.event == "landed":
        from .handover import move_pins

        move_pins(OpenSession.at_path(workspace, mailbox.session.location))
        return Answer("skip")
    order = mailbox.take_order()
    if question.event == "unfetched":
        return _refused(workspace, order, question.reason or CLEARED)
    if order and order.plan:
        from .handover import hand_over

        try:
            messages = hand_over(OpenSession.at_path(workspace, mailbox.session.location), order, question.rows)
        except (CtxvetError, OSError) as error:
            return _refused(workspace, order, describe(error))
        except Exception:
            refuse(workspace, order.event, "ctxvet failed while applying it")
            raise
        mailbox.release()
        return Answer("replace", messages=tuple(messages))
    if question.fetched and not order:
        return Answer("skip", "ctxvet has nothing left to apply.")
    if order or workspace.settings.gate.unattended:
        mailbox.release()
        notes = _notes(workspace, mailbox.session.location)
        focus = question.focus or (order.focus if order else "")
        return Answer("native", focus, (Message("user", notes),) if notes else ())
    _hold(mailbox, question.trigger, question.focus)
    return Answer("skip", _held(mailbox))


def answer_hook(workspace: Workspace, given: HookInput) -> dict[str, object]:
    """The fallback for a client without mods. Where the plugin runs, it has decided already."""
    mailbox = Mailbox(workspace.data, SessionRef("claude-code", Path(given.transcript_path)))
    if given.agent_id or not mailbox.session.location.is_file() or mailbox.gated:
        return {}
    if given.hook_event_name == "Stop":  # the client says nothing when a hook blocks its own compaction
        hold = mailbox.last_hold()
        waits = hold and not compacted_since(mailbox.session.location, 0)
        return {"systemMessage": _held(mailbox)} if waits else {}
    if given.hook_event_name == "SessionStart":
        notes = _notes(workspace, mailbox.session.location)
        output = {"hookEventName": given.hook_event_name, "additionalContext": notes}
        return {"hookSpecificOutput": output} if notes else {}
    order = mailbox.take_order()
    if order and order.plan:
        refuse(workspace, order.event, "the client now runs without the plugin")
    if (order and not order.plan) or workspace.settings.gate.unattended:
        mailbox.release()
        return {}
    _hold(mailbox, given.trigger, given.custom_instructions or "", by_hook=True)
    return {"decision": "block", "reason": _held(mailbox)}


def _hold(mailbox: Mailbox, trigger: str, focus: str, by_hook: bool = False) -> None:
    """The client asks before every request once it is past its trigger. That is all one hold."""
    mailbox.put_hold(Hold(trigger, focus))


def _held(mailbox: Mailbox) -> str:
    return f"ctxvet is holding this compaction for your approval. {_how_to_review(mailbox)}"


def _how_to_review(mailbox: Mailbox) -> str:
    return f"Review it in another terminal: ctxvet {mailbox.session.location.stem[:8]}"


def _refused(workspace: Workspace, order: Order | None, reason: str) -> Answer:
    if order:
        refuse(workspace, order.event, reason)
    return Answer("skip", f"ctxvet did not apply the approved change: {one_line(reason, 400)}")


def _notes(workspace: Workspace, transcript: Path) -> str:
    """Memory and pins, which a native summary would not keep verbatim."""
    notes = OpenSession.at_path(workspace, transcript).notes
    text = injection(notes.memory(), "")
    if pins := notes.pins().values():
        text = doc.with_pins(text or f"{marks.MEMORY} Text that the user pinned\n", pins)
    return text
