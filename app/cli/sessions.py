"""`ctxvet list`."""

import click

from .options import json_option
from .output import page_width, print_json, print_lines, say


@click.command("list")
@click.option("--limit", type=click.IntRange(0), default=0, help="Only the first N sessions.")
@json_option
def list_command(limit: int, as_json: bool) -> None:
    """List sessions with their size and state, this project's first."""
    from itertools import islice

    from ..workflow.sessions import by_relevance, discover, list_sessions
    from ..workflow.workspace import Workspace

    workspace = Workspace.load()
    sessions = sorted(islice(list_sessions(workspace, discover(workspace)), limit or None), key=by_relevance)
    if as_json:
        print_json(sessions)
    elif sessions:
        from ..screens.views.listings import session_row

        print_lines(session_row(session, page_width()) for session in sessions)
    else:
        say(f"No sessions in {workspace.claude / 'projects'}. Try `ctxvet demo`.")
