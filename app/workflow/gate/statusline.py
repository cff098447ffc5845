"""A client's status line. Until the session has been folded, it reads no more than the transcript's end."""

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

from .wording import dollars, gauge, short_id

_CENT = 0.01


def status_line(workspace: Workspace, sent: bytes) -> str:
    gate = workspace.agent(registry.DEFAULT).gate(workspace.data, places.config_file())
    if not gate or not (reading := gate.reading(sent)):
        raise CtxvetError("this agent has no status line")
    mailbox, call = Mailbox(workspace.data, reading.session), reading.call
    settings = workspace.settings.window_for(call.model)
    clues = () if mailbox.gated else _recorded_clues(workspace, reading)
    thresholds = mailbox.thresholds(_thresholds(workspace, gate, reading, clues), settings)
    if (presence := mailbox.presence()) and presence.line:
        thresholds = replace(thresholds, soft=min(presence.line, thresholds.soft_limit))
    if call.input > 0:
        line = gauge(call.input + call.output, thresholds)
    else:
        line = f"no call measured yet · window {short(thresholds.window)}"
    parts = [line]
    if hold := mailbox.held():
        parts.append(f"HELD: run ctxvet {short_id(hold.session_id)}")
    elif mailbox.gated:
        parts.append("gated")
    if mailbox.memo().has_folded and (saved := _saved(workspace, reading)) >= _CENT:
        parts.append(f"folds saved ~{dollars(saved)}" + (" at list prices" if reading.plan_use else ""))
    parts += [f"{period} {percent:.0f}%" for period, percent in reading.plan_use.items()]
    return " · ".join(parts)


def _saved(workspace: Workspace, reading: Reading) -> float:
    from ctxvet.workflow.compact.saved import saved_by_folds
    from ctxvet.workflow.index.growth import resumed_history
    from ctxvet.workflow.sessions.open_session import OpenSession

    opened = OpenSession.at_ref(workspace, reading.session)
    return saved_by_folds(opened, opened.glance().session, resumed_history(opened))


def _recorded_clues(workspace: Workspace, reading: Reading) -> tuple[WindowClue, ...]:
    from ctxvet.workflow.sessions.open_session import OpenSession

    try:
        return OpenSession.at_ref(workspace, reading.session).glance().session.clues
    except (CtxvetError, OSError, ValueError):  # nothing is stored before the first prompt
        return ()


def _thresholds(workspace: Workspace, gate: Gate, reading: Reading, clues: tuple[WindowClue, ...]) -> Thresholds:
    call, settings = reading.call, workspace.settings.window_for(reading.call.model)
    session = Session(model=call.model, agent=gate.agent.key, client_version=reading.client_version, calls=(call,))
    thresholds = gate.agent.limits(replace(session, clues=clues), settings, reading.project)

    def fits(window: int) -> bool:
        return reading.percent is not None and abs(100 * call.input / window - reading.percent) <= 1

    if reading.window and fits(reading.window) and not fits(thresholds.window):
        session = replace(session, clues=(WindowClue("the client", reading.window),))
        return gate.agent.limits(session, settings, reading.project)
    return thresholds
