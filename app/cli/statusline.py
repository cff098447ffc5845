"""`ctxvet statusline`."""

import click

from ..workflow.gate_statusline import StatusInput, status_line
from ..workflow.workspace import Workspace
from .gate import read_input


@click.command("statusline")
def statusline_command() -> None:
    """Print one line for Claude Code's status line, from the JSON that it sends on standard input."""
    click.echo(status_line(Workspace.load(), read_input(StatusInput)))
