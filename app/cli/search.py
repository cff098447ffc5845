"""`ctxvet search`."""

import re

import click

from ctxvet.errors import CtxvetError
from ctxvet.views.hits import hit_lines
from ctxvet.workflow.recall.everywhere import search_everywhere
from ctxvet.workflow.recall.reading import note_searched, record_of, records_of
from ctxvet.workflow.recall.search import DEFAULT_LIMIT, Hit, search
from ctxvet.workflow.workspace import Workspace

from .options import json_option
from .output import print_json, print_lines, reading_sessions, say


# A query may be a flag, such as --no-verify.
@click.command("search", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query")
@click.argument("session", required=False)
@click.option("--lineage", metavar="KEY", help="Search the history that a fold or a checkpoint names by this key.")
@click.option("--limit", type=click.IntRange(1), default=DEFAULT_LIMIT, show_default=True, help="The most hits.")
@json_option
def search_command(query: str, session: str | None, lineage: str | None, limit: int, as_json: bool) -> None:
    """Search all that a session has held, also what compactions took from it. With no SESSION, search them all.

    An item matches if it holds every word of QUERY, in any case. `ctxvet show REF` prints a hit whole.
    """
    if session and lineage:
        raise click.UsageError("give SESSION or --lineage, and put a QUERY of several words in quotes")
    workspace = Workspace.load()
    if session:
        hits = _in_session(workspace, session, query, limit)
    elif lineage:
        hits = _in_lineage(workspace, lineage, query, limit)
    else:
        hits = _everywhere(workspace, query, limit)
    if as_json:
        print_json({"hits": [_facts(hit) for hit in hits]})
    elif hits:
        print_lines(hit_lines(hits, names_sessions=not (session or lineage)))
    else:
        say("No hits. Every word must occur in one item, so try fewer words.")


def _in_session(workspace: Workspace, session: str, query: str, limit: int) -> list[Hit]:
    record = record_of(workspace, session)
    hits = search(record, query, limit)
    if hits:
        note_searched(record)
    return hits


def _everywhere(workspace: Workspace, query: str, limit: int) -> list[Hit]:

    with reading_sessions() as progress:
        return search_everywhere(workspace, query, limit, progress)


def _in_lineage(workspace: Workspace, key: str, query: str, limit: int) -> list[Hit]:
    records = list(records_of(workspace, key)) if re.fullmatch("[a-z2-7]{8}", key) else []
    if not records:
        raise CtxvetError(f"{key}: no history is stored under this key")
    hits: dict[str, Hit] = {}
    for record in records:
        for hit in search(record, query, limit):
            hits.setdefault(hit.ref, hit)
    merged = list(hits.values())
    return merged if len(records) == 1 else sorted(merged, key=lambda hit: -hit.score)[:limit]


def _facts(hit: Hit) -> dict[str, object]:
    return {
        "session": hit.session,
        "ref": hit.ref,
        "call": hit.call,
        "text": hit.text,
        "left_at": hit.left_at,
        "lines": [line.number for line in hit.lines],
        "kind": hit.item.kind,
        "tool": hit.item.tool.name or None,
        "subagent": hit.in_subagent,
        "path": hit.found.context.source.name,
    }
