"""`ctxvet show`."""

import sys

import click

from ctxvet.text import printable
from ctxvet.workflow.workspace import Workspace


@click.command("show")
@click.argument("ref")
def show_command(ref: str) -> None:
    """Print archived content. REF is its hash, a prefix of that, or the path in its placeholder."""
    path = Workspace.load().archive.find(ref)
    if not sys.stdout.isatty():
        click.echo(path.read_bytes(), nl=False)
    else:
        click.echo(printable(path.read_bytes().decode() if path.suffix == ".txt" else str(path)))
