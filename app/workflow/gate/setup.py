"""Finds the gates, and says whether they would work."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ctxvet.agents import registry
from ctxvet.agents.gate import Attendance, Gate
from ctxvet.errors import CtxvetError, describe
from ctxvet.session.reference import UUID_SHAPE
from ctxvet.settings import GateSettings
from ctxvet.store import places
from ctxvet.store.files import read_text, write_whole
from ctxvet.store.mailbox import Hold, running_sessions
from ctxvet.text import duration, one_line
from ctxvet.workflow.workspace import Workspace

from .waiting import patience

FOLD_RULES = {
    "ask": "offers a fold as soon as one pays; `ctxvet gate install --fold always` approves them all",
    "always": "folds without asking as soon as that pays; `ctxvet gate install --fold ask` takes that back",
    "never": "folds only when the agent wants to compact",
}
PROBE = "CTXVET_PROBE"  # names a file to touch when a shim asks "start"


class AgentStatus(Struct, frozen=True):
    """One agent's gate."""

    agent: str
    name: str
    settings: str
    plugin: bool
    hook: bool
    version: str  # "" where the client is not on the PATH
    route: str
    round_trip: str  # "" where none was tried
    problems: list[str]
    notes: tuple[str, ...]


class Status(Struct, frozen=True):
    """The gates of all the agents that are present. The first three fields are those of the first."""

    settings: str
    plugin: bool
    hook: bool
    unattended: bool
    wait: str | int
    fold: str
    agents: list[AgentStatus]
    gated_sessions: list[str]
    ungated_sessions: list[str]  # running, without the plugin
    held_sessions: list[Hold]
    problems: list[str]


def all_gates(workspace: Workspace) -> list[Gate]:
    found = (agent.gate(workspace.data, places.config_file()) for agent in workspace.agents())
    return [gate for gate in found if gate]


def gate_of(workspace: Workspace, key: str, config: Path | None = None) -> Gate:
    """Without a key, the default agent's. It imports no other agent."""

    key, config = key or registry.DEFAULT, config or places.config_file()
    gate = workspace.agent(key).gate(workspace.data, config) if key in registry.KEYS else None
    if gate is None:
        known = ", ".join(gate.agent.key for gate in all_gates(workspace))
        raise CtxvetError(f"{key}: no agent with a gate has this name; there are {known}")
    return gate


def chosen_gates(workspace: Workspace, keys: Sequence[str]) -> list[Gate]:
    """Those that are named; or else those of the agents that are present, or failing that the default's."""
    if keys:
        return [gate_of(workspace, key) for key in dict.fromkeys(keys)]
    gates = all_gates(workspace)
    return [gate for gate in gates if gate.is_present()] or gates[:1]


def status(workspace: Workspace) -> Status:
    gates = chosen_gates(workspace, ())
    agents = list(map(_agent_status, gates))
    running = running_sessions(workspace.data)
    gated = [_id_in(session.name) for session in running]
    open_ids = {id for gate, agent in zip(gates, agents, strict=True) if agent.plugin for id in gate.agent.running()}
    problems = [f"{agent.name}: {problem}" for agent in agents for problem in agent.problems]
    if not gated and not any(agent.plugin or agent.hook for agent in agents):
        problems.append("the gate is not installed; run `ctxvet gate install`")
    return Status(
        settings=agents[0].settings,
        plugin=agents[0].plugin,
        hook=agents[0].hook,
        unattended=workspace.settings.gate.wait == 0,
        wait=workspace.settings.gate.wait,
        fold=workspace.settings.gate.fold,
        agents=agents,
        gated_sessions=gated,
        ungated_sessions=sorted(open_ids - set(gated)),
        held_sessions=[session.hold for session in running if session.hold],
        problems=problems,
    )


def set_fold(value: str) -> str:
    """Writes `gate.fold` into the config, and leaves the rest of it as it is. Returns what to tell the person."""
    import tomlkit

    path = places.config_file().resolve()  # a link stays a link
    config = tomlkit.parse(read_text(path) if path.exists() else "")
    config.setdefault("gate", {})["fold"] = value
    try:
        write_whole(path, [tomlkit.dumps(config).encode()])
    except OSError as error:
        raise CtxvetError(describe(error)) from None
    return f'`fold = "{value}"` is now under [gate] in {path}.'


def waiting_rule(settings: GateSettings) -> str:
    """How long the gate waits under these settings, as the end of a sentence."""
    asks, auto = (patience(settings, attendance) for attendance in (Attendance.ASKS, Attendance.AUTO))
    if auto is None:
        return "waits for you, however long"
    if asks is None:
        return f"waits for you; {duration(auto)} where the agent acts without asking; under -p not at all"
    return f"waits {duration(auto)} for you" if auto else "does not wait for you"


def _id_in(file_name: str) -> str:
    """Some clients put a date before the id."""
    found = re.search(f"{UUID_SHAPE}$", file_name)
    return found[0] if found else file_name


def _agent_status(gate: Gate) -> AgentStatus:
    found = gate.installation(Path.cwd())
    problems, round_trip = list(found.problems), ""
    if (found.plugin or found.hook) and not problems:
        try:
            round_trip = _round_trip(gate, through_client=bool(found.plugin and gate.probe and gate.version))
        except CtxvetError as error:
            round_trip = "failed"
            problems.append(describe(error))
    return AgentStatus(
        agent=gate.agent.key,
        name=gate.agent.name,
        settings=found.settings,
        plugin=found.plugin,
        hook=found.hook,
        version=".".join(map(str, gate.version)),
        route=found.route,
        round_trip=round_trip,
        problems=problems,
        notes=found.notes,
    )


def _round_trip(gate: Gate, through_client: bool) -> str:
    """Has the client load the shim and ask, or else asks as the shim would. Returns which of the two worked."""

    if not through_client:
        done = subprocess.run(gate.command(), input=b'{"version": 2, "event": "ignored"}', capture_output=True)
        if done.returncode:
            raise CtxvetError(f"the shim's command fails: {one_line(done.stderr.decode(errors='replace')[-300:], 300)}")
        return "the shim's command answers"
    with tempfile.TemporaryDirectory() as folder:
        arrived = Path(folder) / "arrived"
        gate.run_client(gate.probe, gate.probe_env | {PROBE: str(arrived)})
        if not arrived.exists():
            raise CtxvetError("the client was started, and its plugin did not reach ctxvet")
    return "the client loaded the plugin, which reached ctxvet"
