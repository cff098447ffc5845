"""`ctxvet show`."""

import sys
from pathlib import Path

import click

from ctxvet.compaction.references import REFERENCE, TAG_LENGTH
from ctxvet.errors import CtxvetError
from ctxvet.text import printable
from ctxvet.workflow.recall.reading import line_range, lines_of, record_of, records_of
from ctxvet.workflow.workspace import Workspace

from .options import json_option
from .output import print_json


@click.command("show")
@click.argument("ref")
@click.argument("session", required=False)
@click.option("--lines", default="", metavar="A-B", help="Only these lines, counted from 1.")
@click.option("--unmasked", is_flag=True, help="Leave keys and passwords in, but for those that you removed.")
@json_option
def show_command(ref: str, session: str | None, lines: str, unmasked: bool, as_json: bool) -> None:
    """Print an item of a session's history, or archived content.

    REF comes from `search` or from a line of a fold. For archived content it is the hash, a prefix of that,
    or the path in the placeholder.
    """
    workspace = Workspace.load()
    text = _recalled(workspace, ref, session) if REFERENCE.fullmatch(ref) else None
    if text is None:
        path = _archived(workspace, ref)
        if path.suffix != ".txt" and not (as_json or sys.stdout.isatty()):
            click.echo(path.read_bytes(), nl=False)
            return
        text = path.read_bytes().decode() if path.suffix == ".txt" else str(path)
    text = workspace.removed.blank(text) if unmasked else workspace.mask(text).text
    asked, all_lines = line_range(lines, text), lines_of(text)
    if lines:
        text = "\n".join(all_lines[asked.start - 1 : asked.stop - 1]) + "\n"
    if as_json:
        print_json({"ref": ref, "text": text, "first_line": asked.start, "line_count": len(all_lines)})
    elif sys.stdout.isatty():
        click.echo(printable(text).removesuffix("\n"))
    else:
        click.echo(text.encode(), nl=False)


def _recalled(workspace: Workspace, ref: str, session: str | None) -> str | None:
    for record in [record_of(workspace, session)] if session else records_of(workspace, ref[:TAG_LENGTH]):
        if found := record.find(ref):
            return found.with_pictures()
    return None


def _archived(workspace: Workspace, ref: str) -> Path:
    try:
        return workspace.archive.find(ref)
    except CtxvetError:
        if not REFERENCE.fullmatch(ref):
            raise
        raise CtxvetError(
            f"{ref}: not in the archive or in any history that is known; try `show REF SESSION`"
        ) from None
