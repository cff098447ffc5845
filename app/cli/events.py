"""`ctxvet log` and `undo`."""

from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from ctxvet.text import one_line
from ctxvet.views.listings import EVENT_COLUMNS, event_row
from ctxvet.widgets.lines import Line
from ctxvet.widgets.table import table_heading
from ctxvet.workflow.compact.log import LogEntry, read_log, trace_rule
from ctxvet.workflow.compact.undo import undo
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.workspace import Workspace

from .options import json_option, out_option
from .output import outcome_facts, page_width, print_json, print_lines, print_outcome, say


@click.command("log")
@click.argument("session", required=False)
@click.option("--rule", metavar="TEXT", help="Say for each event whether this text survived it.")
@json_option
def log_command(session: str | None, rule: str | None, as_json: bool) -> None:
    """List approvals with what each freed and saved, and verify their hashes."""
    workspace = Workspace.load()
    lineage = open_session(workspace, session).glance().session.lineage if session else None
    log, problems = read_log(workspace, lineage)
    if as_json:
        print_json([_facts(logged, rule) for logged in log])
    elif log:
        print_lines(_page(log, rule))
    else:
        say("No events yet. Each approval leaves one.")
    for problem in problems:
        say(f"ctxvet: {problem}")
    if problems or any(logged.faults for logged in log):
        raise click.exceptions.Exit(1)


def _facts(logged: LogEntry, rule: str | None) -> dict[str, object]:
    facts: dict[str, object] = msgspec.to_builtins(logged.event)
    facts |= {"status": logged.status, "recorded_tokens": logged.recorded_tokens, "saved_usd": logged.saved_usd}
    facts |= {"verified": not logged.faults, "faults": logged.faults}
    if rule:
        facts["rule"] = trace_rule(logged, rule)
    return facts


def _page(log: list[LogEntry], rule: str | None) -> Iterator[Line]:
    width = max(page_width(), 80)
    yield table_heading(EVENT_COLUMNS, width)
    for logged in log:
        yield event_row(logged, width)
        yield from ([(f"  {one_line(fault, 400)}", "warn")] for fault in logged.faults)
        if rule:
            yield [(f"  the rule: {trace_rule(logged, rule)}", "warn")]
    if any(logged.saved_usd for logged in log):
        yield [("Savings are estimates at list prices. A fold starts below zero, as it rewrites the cache.", "muted")]


@click.command("undo")
@click.argument("event", required=False, default="")
@click.option(
    "--work-from", metavar="SESSION", default="", help="Where work went on in several sessions: whose to keep."
)
@click.option("--no-work", is_flag=True, help="Go back without the work done since, as when its session is gone.")
@out_option
@json_option
def undo_command(event: str, work_from: str, no_work: bool, out: Path | None, as_json: bool) -> None:
    """Go back to the context from before an approval (default: this folder's latest), keeping work done since."""
    outcome = undo(Workspace.load(out=out), event, work_from=work_from, keep_work=not no_work)
    print_json(outcome_facts(outcome)) if as_json else print_outcome(outcome)
