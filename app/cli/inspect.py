"""The commands that open the app."""

import sys
from pathlib import Path

import click

from ctxvet.errors import CtxvetError
from ctxvet.sample_sessions import NAMES
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.sessions.piped import follow_piped
from ctxvet.workflow.workspace import Workspace

from .options import model_option, out_option, window_option
from .output import say


@click.command("open")
@click.argument("session", required=False)
@window_option
@model_option
@out_option
def open_command(session: str | None, window: int | None, model: str | None, out: Path | None) -> None:
    """Open the inspector (the default command). With `-`, it follows standard input."""
    workspace = Workspace.load(window, model, out)
    if session == "-":
        _need_terminal()
        opened: OpenSession | None = follow_piped(workspace, lambda: say("Waiting for the first record…"))
    else:
        opened = open_session(workspace, session) if session else None
    if opened:
        opened.glance()
    if opened and not opened.snapshot.entries and not sys.stdout.isatty():
        raise CtxvetError(f"{opened.path}: holds no messages yet (0 tokens)")
    _need_terminal()
    from ctxvet.screens.app import CtxvetApp, run

    run(CtxvetApp(workspace, opened, follows_latest=session == "latest"))


@click.command("demo")
@click.argument("sample", required=False, default=NAMES[0], type=click.Choice(NAMES))
@click.option("--live", is_flag=True, help="Play the sample as a growing file.")
@click.option("--lesson", "--tour", is_flag=True, help="Start with the ten-minute lesson.")
def demo_command(sample: str, live: bool, lesson: bool) -> None:
    """Open a synthetic session. Approvals go to a scratch folder."""
    _need_terminal()
    from ctxvet.screens.app import CtxvetApp, run

    with Demo() as demo:
        run(CtxvetApp(demo.workspace, demo.open(sample, live), demo, lesson))


def _need_terminal() -> None:
    if not sys.stdout.isatty():
        raise CtxvetError("the inspector needs a terminal; `ctxvet report` prints the same figures")
