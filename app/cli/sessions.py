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

    from ctxvet.workflow.sessions.lookup import by_relevance, discover, list_sessions, nothing_found
    from ctxvet.workflow.workspace import Workspace

    workspace = Workspace.load()
    found = discover(workspace)
    # Only the recorded directory tells which of the nearby ones are this project's, so all of those are read.
    nearby = list(list_sessions(workspace, [session for session in found if session.nearby]))
    others = islice(list_sessions(workspace, [session for session in found if not session.nearby]), limit or None)
    sessions = sorted([*nearby, *others], key=by_relevance)[: limit or None]
    if as_json:
        print_json(sessions)
    elif sessions:
        from ctxvet.views.listings import session_row

        print_lines(session_row(session, page_width()) for session in sessions)
    else:
        say(f"ctxvet: {nothing_found(workspace)}")
