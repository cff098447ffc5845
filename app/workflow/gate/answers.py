"""The client's side of the gate: the answer to each question of a shim."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ctxvet.agents.gate import Answer, Attendance, Gate, Lines, Question, Tool
from ctxvet.agents.registry import split_name
from ctxvet.errors import check_name
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import Hold, HoldState, Mailbox
from ctxvet.text import one_line
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from . import wording
from .setup import PROBE
from .waiting import note_return, present

if TYPE_CHECKING:
    from ctxvet.checkpoint.draft import Draft

_NOTHING = Answer("say")
_EARLY = ("step", "idle", "prompt")
_NEVER = Answer("say", lines=Lines(10**9, 10**9, 10**9, 0))


def _arguments(**descriptions: str) -> dict[str, object]:
    properties = {name: {"type": "string", "description": text} for name, text in descriptions.items()}
    return {"type": "object", "properties": properties}


_TOOLS = (
    Tool(
        "recall",
        "recall",
        "Search or read what a compaction took out of this conversation: old tool calls, their results, messages. "
        "Give `query` or `ref`.",
        _arguments(
            query="An identifier, a path or a phrase. Every word must occur.",
            ref="From a hit, from a line of a fold, or an archive path.",
            lines="With `ref`: a range such as 40-80.",
        ),
    ),
    Tool(
        "compact",
        "request",
        "Ask the user to compact this conversation, for example when a phase of the work has ended. "
        "It files a request for their review and changes nothing by itself.",
        _arguments(focus="What the checkpoint must keep."),
    ),
)


class Answerer:
    """Answers one shim. Between its questions it keeps the draft that it showed, and what it has read."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._opened: OpenSession | None = None
        self._draft: Draft | None = None  # kept off the disk, where a closed terminal would leave it behind

    def answer(self, workspace: Workspace, question: Question) -> Answer:
        gate = self._gate
        if question.event == "start" and (probe := os.environ.get(PROBE)):
            Path(probe).touch()
        if question.event == "ignored":
            return _NOTHING
        if question.event == "outdated":
            gate.try_upgrade()
            return Answer("skip", "ctxvet was upgraded, and asks you here from the next turn on.")
        check_name(question.session)
        mailbox = Mailbox(workspace.data, SessionRef(gate.agent.key, *split_name(Path(question.session))))
        if question.event == "start":
            return _start(gate, mailbox, question)
        if not question.can_substitute and mailbox.gated:  # a hook beside a plugin, which has decided already
            return _NOTHING
        if question.event == "unfetched":
            from .handover import turn_down

            return turn_down(workspace, mailbox.take_order(), question.text)
        if question.event in _EARLY and _is_left_alone(workspace, question):
            return _NEVER
        if not mailbox.session.location.is_file():  # the client keeps no record of this session, or none yet
            text = "" if question.event in _EARLY else wording.NO_RECORD
            return Answer("native", question.focus) if question.event == "compact" else Answer("say", text)
        opened = self._open(workspace, mailbox.session)
        if answer := _about_session(opened, mailbox, question):
            return answer
        from .compaction import CompactionFlow

        note_return(opened, mailbox, question)
        compaction = CompactionFlow(opened, gate, mailbox, question, self._draft)
        with present(mailbox, question):
            answer = compaction.answer()
        self._draft = compaction.draft if answer.action in ("ask", "summarize") else None
        return answer

    def get_ready(self) -> None:
        """Load what a dialog and an approval need, while nobody waits for it."""
        import filelock  # noqa: F401

        from . import compaction  # noqa: F401

        Workspace.load().mask("a title")

    def _open(self, workspace: Workspace, session: SessionRef) -> OpenSession:
        if self._opened and self._opened.ref == session:
            self._opened = OpenSession(workspace, self._opened.transcript)
        else:
            self._opened = OpenSession.at_ref(workspace, session)
        return self._opened


def _is_left_alone(workspace: Workspace, question: Question) -> bool:
    """Whether nothing can come of an early question: nobody could see an offer, or none is wanted."""
    fold = workspace.settings.gate.fold
    return fold == "never" or (fold == "ask" and question.attendance is Attendance.HEADLESS)


def _about_session(opened: OpenSession, mailbox: Mailbox, question: Question) -> Answer | None:
    """Answers what is no step of a compaction. Each branch imports its own needs, as somebody waits for it."""
    if question.event == "prepare":
        opened.refresh()
        return _NOTHING
    if question.event == "recall":
        from ctxvet.workflow.recall.answer import answer_call

        return Answer("say", answer_call(opened, question.arguments))
    if question.event == "request":
        return _file_request(opened, mailbox, question)
    if question.event == "notes":
        from .fallback import addition

        mailbox.release()
        return Answer("say", addition=addition(opened, question), notice=_take_notice(mailbox, question), status="")
    if question.event == "landed":
        from .handover import after_landing

        return after_landing(opened, mailbox)
    return None


def _start(gate: Gate, mailbox: Mailbox, question: Question) -> Answer:
    gate.try_upgrade()
    mailbox.release()  # whatever an earlier client asked ended with it
    mailbox.file("draft").unlink(missing_ok=True)  # version 0.2 kept one here
    return Answer("say", _take_notice(mailbox, question), tools=_TOOLS, status="")


def _take_notice(mailbox: Mailbox, question: Question) -> str:
    return "" if question.attendance is Attendance.HEADLESS else mailbox.take_notice()


def _file_request(opened: OpenSession, mailbox: Mailbox, question: Question) -> Answer:
    snapshot = opened.snapshot
    session = snapshot.session
    focus = one_line(question.focus or str(question.arguments.get("focus") or ""), 2000)
    hold = Hold("agent", focus, HoldState.REQUESTED, session.id, session.title, opened.agent.key, snapshot.ledger.total)
    mailbox.put_hold(hold)
    return Answer("say", wording.REQUEST_FILED, status=wording.hold_status(hold, question))
