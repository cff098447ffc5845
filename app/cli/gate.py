"""`ctxvet gate`: approve before compact, inside a running Claude Code session."""

import os
import sys

import click
import msgspec

from ctxvet.text import printable
from ctxvet.workflow.workspace import Workspace

from .options import json_option, session_argument
from .output import print_json, say

_data_option = click.option("--data", required=True)
_config_option = click.option("--config", required=True)


@click.group("gate")
def gate_command() -> None:
    """Hold Claude Code's compaction until you approve it."""


@gate_command.command()
@click.option("--hook-only", is_flag=True, help="Leave the plugin out, for a client that may not run mods.")
def install(hook_only: bool) -> None:
    """Add the gate to Claude Code's user settings."""
    from ctxvet.workflow.gate.setup import client_settings, ready_plugin

    workspace = Workspace.load()
    settings = client_settings(workspace)
    if not hook_only:
        ready_plugin(workspace)
    if changes := settings.install(with_plugin=not hook_only):
        click.echo(printable("\n  ".join([f"Added to {settings.path}:", *changes])))
        say("Sessions started from now on are gated. `ctxvet gate uninstall` reverses this.")
    else:
        click.echo(printable(f"The gate is in {settings.path} already."))


@gate_command.command()
def uninstall() -> None:
    """Take the gate out of the settings again."""
    from ctxvet.workflow.gate.setup import client_settings

    settings = client_settings(Workspace.load())
    if settings.uninstall():
        click.echo(printable(f"Removed the gate from {settings.path}."))
        say("Running sessions keep it until they end.")
    else:
        click.echo(printable(f"The gate is not in {settings.path}."))


@gate_command.command()
@json_option
def status(as_json: bool) -> None:
    """Say what is installed, which sessions are gated, and what is wrong."""
    from ctxvet.workflow.gate import setup as gate_setup

    found = gate_setup.status(Workspace.load())
    if as_json:
        print_json(found)
    else:
        lines = {
            "settings": found.settings,
            "plugin": "installed" if found.plugin else "not installed",
            "hook": "installed" if found.hook else "not installed",
            "mode": "unattended: native compaction goes ahead" if found.unattended else "holds for approval",
            "gated": ", ".join(found.gated_sessions) or "no running session",
        }
        if found.ungated_sessions:
            lines["not gated"] = f"{', '.join(found.ungated_sessions)} (started earlier, or mods are off)"
        for name, value in (*lines.items(), *(("problem", problem) for problem in found.problems)):
            click.echo(printable(f"{name:<10}{value}"))
    if found.problems:
        raise click.exceptions.Exit(1)


@gate_command.command()
def path() -> None:
    """Print a folder that is ready for `claude --plugin-dir`."""
    from ctxvet.workflow.gate.setup import ready_plugin

    click.echo(ready_plugin(Workspace.load()))


@gate_command.command()
@session_argument
def allow(session: str) -> None:
    """Let the client's own compaction run, this once."""
    from ctxvet.workflow.gate.holds import allow_native
    from ctxvet.workflow.sessions.lookup import open_session

    allow_native(open_session(Workspace.load(), session))
    say("The client may compact this session by itself, once.")


@gate_command.command(hidden=True)
@_data_option
@_config_option
def answer(data: str, config: str) -> None:
    """Answer the plugin."""
    from ctxvet.agents.claude_code.gate.protocol import Question, decode
    from ctxvet.workflow.gate import answers as gate_answers

    _reply(gate_answers.answer(_client_workspace(data, config), decode(sys.stdin.buffer.read(), Question)))


@gate_command.command(hidden=True)
@_data_option
@_config_option
def hook(data: str, config: str) -> None:
    """Answer a command hook."""
    from ctxvet.agents.claude_code.gate.protocol import HookInput, decode
    from ctxvet.workflow.gate.answers import answer_hook

    if output := answer_hook(_client_workspace(data, config), decode(sys.stdin.buffer.read(), HookInput)):
        _reply(output)


def _client_workspace(data: str, config: str) -> Workspace:
    """The client's environment may name another config, but the plugin watches one data folder."""
    os.environ["CTXVET_HOME"] = data
    os.environ.setdefault("CTXVET_CONFIG", config)
    return Workspace.load()


def _reply(value: object) -> None:
    click.echo(msgspec.json.encode(value))
