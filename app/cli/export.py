"""`ctxvet export`."""

from pathlib import Path

import click

from ctxvet.errors import CtxvetError
from ctxvet.store.files import write_whole
from ctxvet.text import plural, printable
from ctxvet.views.page.names import PageText
from ctxvet.views.page.render import render_page
from ctxvet.workflow.explain.cost import CostMeter
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.workspace import Workspace

from .options import json_option, model_option, session_argument, window_option
from .output import print_json, say


@click.command("export")
@session_argument
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The HTML file to write.")
@click.option("--with-text", is_flag=True, help="Add the conversation and real names, with secrets masked.")
@window_option
@model_option
@json_option
def export_command(
    session: str, out: Path, with_text: bool, window: int | None, model: str | None, as_json: bool
) -> None:
    """Write one self-contained HTML page to share.

    It shows the gauge, the timeline, sources, cost and compactions. Without --with-text it holds figures alone:
    no text of the session, no command and no path.
    """

    if out.suffix.lower() not in (".html", ".htm"):  # a slip of the hand must not overwrite a transcript
        raise click.BadParameter("the name must end in .html", param_hint="--out")
    opened = open_session(Workspace.load(window, model), session)
    if out.exists() and out.samefile(opened.path):
        raise CtxvetError(f"{out}: this is the session itself")
    text = PageText(opened, with_text)
    page = render_page(opened, CostMeter(opened).measure(), text)
    write_whole(out.absolute(), (piece.encode(errors="replace") for piece in page))
    if as_json:
        print_json({"path": str(out.absolute()), "with_text": with_text, "masked": text.secrets})
        return
    if with_text:
        say(f"{plural(text.secrets, 'secret')} masked. The page holds the conversation: read it before you share it.")
    click.echo(printable(str(out)))
