"""A client's status line. It reads no more than a transcript's end, so a large session does not slow it."""

from msgspec.structs import replace

from ctxvet.agents import registry
from ctxvet.agents.gate import Gate, Reading
from ctxvet.errors import CtxvetError
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session, WindowClue
from ctxvet.store import places
from ctxvet.store.mailbox import Mailbox
from ctxvet.text import short
from ctxvet.workflow.workspace import Workspace

from .wording import gauge, short_id


def status_line(workspace: Workspace, sent: bytes) -> str:
    gate = workspace.agent(registry.DEFAULT).gate(workspace.data, places.config_file())
    if not gate or not (reading := gate.reading(sent)):
        raise CtxvetError("this agent has no status line")
    mailbox, call = Mailbox(workspace.data, reading.session), reading.call
    clues = () if mailbox.gated else _recorded_clues(workspace, reading)
    thresholds = mailbox.thresholds(_thresholds(workspace, gate, reading, clues), workspace.settings.window)
    if call.input > 0:
        line = gauge(call.input + call.output, thresholds)
    else:
        line = f"no call measured yet · window {short(thresholds.window)}"
    if hold := mailbox.held():
        return f"{line} · HELD: run ctxvet {short_id(hold.session_id)}"
    return f"{line} · gated" if mailbox.gated else line


def _recorded_clues(workspace: Workspace, reading: Reading) -> tuple[WindowClue, ...]:
    from ctxvet.workflow.sessions.open_session import OpenSession

    try:
        return OpenSession.at_ref(workspace, reading.session).glance().session.clues
    except (CtxvetError, OSError, ValueError):  # nothing is stored before the first prompt
        return ()


def _thresholds(workspace: Workspace, gate: Gate, reading: Reading, clues: tuple[WindowClue, ...]) -> Thresholds:
    call, settings = reading.call, workspace.settings.window
    session = Session(model=call.model, agent=gate.agent.key, client_version=reading.client_version, calls=(call,))
    thresholds = gate.agent.limits(replace(session, clues=clues), settings, reading.project)

    def fits(window: int) -> bool:
        return reading.percent is not None and abs(100 * call.input / window - reading.percent) <= 1

    if reading.window and fits(reading.window) and not fits(thresholds.window):
        session = replace(session, clues=(WindowClue("the client", reading.window),))
        return gate.agent.limits(session, settings, reading.project)
    return thresholds
