"""`ctxvet list`."""

from contextlib import closing
from itertools import islice

import click
from msgspec.structs import replace

from ctxvet.workflow.board.listing import Clients, SessionSummary, by_relevance, id_lengths, list_sessions, past_soft
from ctxvet.workflow.index.gather import forget_deleted
from ctxvet.workflow.sessions.lookup import discover, nothing_found, unreadable_stores
from ctxvet.workflow.workspace import Workspace

from .options import json_option
from .output import page_width, print_json, print_lines, reading_sessions, say


@click.command("list")
@click.option("--limit", type=click.IntRange(0), default=0, help="Only the first N sessions.")
@json_option
def list_command(limit: int, as_json: bool) -> None:
    """List sessions with their size and state: those that wait for you first (◆), then this project's."""
    workspace = Workspace.load()
    sessions = _listed(workspace, limit or None)
    if as_json:
        print_json(sessions)
    elif sessions:
        from ctxvet.views.listings import session_row

        lengths, width = id_lengths(session.id for session in sessions), page_width()
        id_width = max(lengths.values())
        print_lines(session_row(session, width, lengths[session.id], id_width) for session in sessions)
    else:
        say(f"ctxvet: {nothing_found(workspace)}")
        return
    for reason in unreadable_stores(workspace):
        say(f"ctxvet: {reason}")


def _listed(workspace: Workspace, limit: int | None) -> list[SessionSummary]:
    found = discover(workspace)
    forget_deleted(workspace, found)
    # Only the recorded directory tells which of the nearby ones are this project's, so all of those are read.
    clients = Clients(workspace)
    found.sort(key=lambda session: not (session.nearby or clients.hold(session)))
    always_read = sum(bool(session.nearby or clients.hold(session)) for session in found)
    with reading_sessions() as progress, closing(list_sessions(workspace, found, progress)) as summaries:
        sessions = list(islice(summaries, limit and always_read + limit))
    listed = sorted(sessions, key=lambda session: (not session.held, *by_relevance(session)))[:limit]
    soft = past_soft(workspace, found, listed)
    return [replace(session, state="soft") if session.path in soft else session for session in listed]
