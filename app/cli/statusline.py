"""`ctxvet statusline`."""

import click

from . import print_status_line


@click.command("statusline")
def statusline_command() -> None:
    """Print one line for Claude Code's status line, from the JSON that it sends on standard input."""
    print_status_line()
