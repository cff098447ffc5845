"""The client's side of the gate: the answer to each question of a shim."""

from pathlib import Path

from ctxvet.agents.gate import Answer, Attendance, Gate, Question, Tool
from ctxvet.agents.registry import split_name
from ctxvet.errors import check_name
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import Hold, HoldState, Mailbox
from ctxvet.text import one_line
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from . import wording

_NOTHING = Answer("say")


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
    """Answers one shim. Between its questions it keeps what it has read, which only saves time."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._opened: OpenSession | None = None

    def answer(self, workspace: Workspace, question: Question) -> Answer:
        gate = self._gate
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
        if not mailbox.session.location.is_file():  # the client keeps no record of this session, or none yet
            return Answer("native", question.focus) if question.event == "compact" else Answer("say", wording.NO_RECORD)
        return _about_session(self._open(workspace, mailbox.session), gate, mailbox, question)

    def get_ready(self) -> None:
        """Load what a dialog and an approval need, while nobody waits for it."""
        import filelock  # noqa: F401

        from ctxvet.secrets import mask_secrets

        from . import compaction, drafts, fallback, handover  # noqa: F401

        mask_secrets("a title")

    def _open(self, workspace: Workspace, session: SessionRef) -> OpenSession:
        if self._opened and self._opened.ref == session:
            self._opened = OpenSession(workspace, self._opened.transcript)
        else:
            self._opened = OpenSession.at_ref(workspace, session)
        return self._opened


def _about_session(opened: OpenSession, gate: Gate, mailbox: Mailbox, question: Question) -> Answer:
    """Each branch imports its own needs, as the person waits for most of them."""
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

        after_landing(opened)
        return _NOTHING
    from .compaction import Compaction

    return Compaction(opened, gate, mailbox, question).answer()


def _start(gate: Gate, mailbox: Mailbox, question: Question) -> Answer:
    gate.try_upgrade()
    mailbox.release()  # whatever an earlier client asked ended with it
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
