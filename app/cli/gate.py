"""`ctxvet gate`: approve before compact, inside a running agent."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from ctxvet.agents.gate import Gate
from ctxvet.errors import CtxvetError, describe
from ctxvet.store.mailbox import Hold, HoldState
from ctxvet.text import duration, one_line, printable, short
from ctxvet.workflow.gate import setup
from ctxvet.workflow.gate.wording import short_id
from ctxvet.workflow.holds import allow_native
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.workspace import Workspace

from .options import json_option, session_argument
from .output import print_json, say

_COPIES = (
    "Each compaction keeps a copy of the session, which outlives the agent's own transcript. "
    "To remove the copies: `ctxvet stored --remove --all`, or `ctxvet stored --remove --older-than DAYS`."
)
_agents_option = click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only this agent.")


@click.group("gate")
def gate_command() -> None:
    """Have your agent ask you before it compacts."""


@gate_command.command()
@_agents_option
@click.option("--hook-only", is_flag=True, help="Leave Claude Code's plugin out, for a client that may not run mods.")
@click.option(
    "--fold", type=click.Choice(["ask", "always", "never"]), help="Offer a fold that pays, make it unasked, or neither."
)
def install(agents: tuple[str, ...], hook_only: bool, fold: str | None) -> None:
    """Add the gate to each agent that you use."""

    gates = setup.chosen_gates(Workspace.load(), agents)
    installed = [_install(gate, hook_only) for gate in gates]
    if any(installed):
        if fold:
            say(setup.set_fold(fold))
        settings = Workspace.load().settings.gate
        say(f"New sessions ask before they compact. The gate {setup.waiting_rule(settings)}.")
        say("With no answer it folds, or else lets the agent summarise. `ctxvet undo` takes either back.")
        say(f"It {setup.FOLD_RULES[settings.fold]}.")
        say(_COPIES)
    if not all(installed):
        raise click.exceptions.Exit(1)


def _install(gate: Gate, hook_only: bool) -> bool:
    """One agent's broken settings keep no other from being installed."""
    try:
        changes = gate.install(hook_only)
    except (CtxvetError, OSError) as error:
        say(f"ctxvet: {one_line(describe(error), 1000)}")
        return False
    if changes:
        lines = [f"Added to {gate.agent.name}:", *changes, *filter(None, [gate.after_install])]
        click.echo(printable("\n  ".join(lines)))
    else:
        click.echo(f"{gate.agent.name} has the gate already.")
    for problem in gate.installation(Path.cwd()).problems:
        say(f"But: {problem}.")
    return True


@gate_command.command()
@_agents_option
def uninstall(agents: tuple[str, ...]) -> None:
    """Take the gate out again, and restore the settings."""

    removed = False
    for gate in setup.chosen_gates(Workspace.load(), agents):
        if gate.uninstall():
            removed = True
            click.echo(f"Removed the gate from {gate.agent.name}.")
        else:
            click.echo(f"The gate is not in {gate.agent.name}.")
    if removed:
        say("Running sessions may keep it until they end.")
        say(_COPIES)


@gate_command.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the gate would hold, and if not, why."""

    workspace = Workspace.load()
    found = setup.status(workspace)
    if as_json:
        print_json(found)
    else:
        rules = setup.waiting_rule(workspace.settings.gate), setup.FOLD_RULES[found.fold]
        for name, value in _status_rows(found, rules):
            click.echo(printable(f"{name:<13}{value}"))
    if found.problems:
        raise click.exceptions.Exit(1)


def _status_rows(found: setup.Status, rules: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for agent in found.agents:
        parts = [name for name, there in (("plugin", agent.plugin), ("hook", agent.hook)) if there]
        yield agent.name, f"{' and '.join(parts)} installed ({agent.settings})" if parts else "not installed"
        details = {"version": agent.version, "route": agent.route, "round trip": agent.round_trip}
        yield from ((f"  {name}", value) for name, value in details.items() if value)
        yield from (("  note", one_line(note, 300)) for note in agent.notes)
    yield from (("the gate", rule) for rule in rules)
    yield "gated", ", ".join(found.gated_sessions) or "no running session"
    if found.ungated_sessions:
        yield "not gated", f"{', '.join(found.ungated_sessions)} (started earlier, or mods are off)"
    yield from (("held", _held(hold)) for hold in found.held_sessions)
    yield from (("problem", problem) for problem in found.problems)


def _held(hold: Hold) -> str:

    state = {
        HoldState.ASKING: f"stopped for {duration(time.time() - hold.since)}",
        HoldState.REQUESTED: "the agent asks",
        HoldState.DEFERRED: "put off",
    }[hold.state]
    title = one_line(hold.title, 60) or "untitled"
    return f"{title} · {short(hold.tokens)} · {state} · ctxvet {short_id(hold.session_id)}"


@gate_command.command()
@click.option("--agent", default="", metavar="NAME", help="Another agent than Claude Code.")
def path(agent: str) -> None:
    """Print a folder that is ready for `claude --plugin-dir`."""

    gate = setup.gate_of(Workspace.load(), agent)
    if not (folder := gate.plugin_folder()):
        raise CtxvetError(f"{gate.agent.name} loads no plugin for one run; use `ctxvet gate install`")
    click.echo(folder)


@gate_command.command()
@session_argument
def allow(session: str) -> None:
    """Let the client's own compaction run, this once."""

    allow_native(open_session(Workspace.load(), session, to_change=True))
    say("The client may compact this session by itself, once.")


@click.command(hidden=True)
@click.option("--data", required=True)
@click.option("--config", required=True)
@click.option("--agent", default="")
@click.option("--lines", is_flag=True)
@click.pass_context
def _serve(context: click.Context, data: str, config: str, agent: str, lines: bool) -> None:
    """Answer a shim: once, or with --lines once for each line."""
    from ctxvet.workflow.gate.answers import Answerer

    # The client's environment may name another config, but the shim watches one data folder.
    os.environ["CTXVET_HOME"] = data
    os.environ.setdefault("CTXVET_CONFIG", config)
    verb, gate = str(context.info_name), setup.gate_of(Workspace.load(), agent, Path(config))
    answerer = Answerer(gate)
    for sent in sys.stdin.buffer if lines else [sys.stdin.buffer.read()]:
        question = gate.parse(verb, sent)
        answer = answerer.answer(Workspace.load(), question)
        if (reply := gate.reply(verb, question, answer)) is not None:
            click.echo(msgspec.json.encode(reply))
        if lines and (answer.dialog or question.event == "prepare"):
            answerer.get_ready()


gate_command.add_command(_serve, "answer")
gate_command.add_command(_serve, "hook")
