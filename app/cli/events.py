"""`ctxvet log` and `undo`."""

from pathlib import Path

import click
import msgspec

from ctxvet.text import one_line
from ctxvet.workflow.workspace import Workspace

from .options import json_option, out_option
from .output import outcome_facts, print_json, print_lines, print_outcome, say


@click.command("log")
@click.argument("session", required=False)
@click.option("--rule", metavar="TEXT", help="Say for each event whether this text survived it.")
@json_option
def log_command(session: str | None, rule: str | None, as_json: bool) -> None:
    """List events, verify their hashes, and compare predicted with recorded sizes."""
    from ctxvet.views.listings import EVENT_HEADINGS, event_row
    from ctxvet.workflow.compact.log import read_log, trace_rule
    from ctxvet.workflow.sessions.lookup import open_session

    workspace = Workspace.load()
    log, problems = read_log(workspace, open_session(workspace, session).glance().session.lineage if session else None)
    if as_json:
        print_json(
            [
                msgspec.to_builtins(logged.event)
                | {"status": logged.status, "recorded_tokens": logged.recorded_tokens, "saved_usd": logged.saved_usd}
                | {"verified": not logged.faults, "faults": logged.faults}
                | ({"rule": trace_rule(logged, rule)} if rule else {})
                for logged in log
            ]
        )
    elif log:
        lines = [[(EVENT_HEADINGS, "muted")]]
        for logged in log:
            notes = [*logged.faults, *([f"the rule: {trace_rule(logged, rule)}"] if rule else [])]
            lines += [event_row(logged), *([(f"  {one_line(note, 400)}", "warn")] for note in notes)]
        print_lines(lines)
    else:
        say("No events yet. Each approval leaves one.")
    for problem in problems:
        say(f"ctxvet: {problem}")
    if problems or any(logged.faults for logged in log):
        raise click.exceptions.Exit(1)


@click.command("undo")
@click.argument("event", required=False, default="")
@click.option(
    "--work-from", metavar="SESSION", default="", help="Where work went on in several sessions: whose to keep."
)
@click.option("--no-work", is_flag=True, help="Go back without the work done since, as when its session is gone.")
@out_option
@json_option
def undo_command(event: str, work_from: str, no_work: bool, out: Path | None, as_json: bool) -> None:
    """Go back to the context from before an approval (default: the latest), keeping work done since."""
    from ctxvet.workflow.compact.undo import undo

    outcome = undo(Workspace.load(out=out), event, work_from=work_from, keep_work=not no_work)
    print_json(outcome_facts(outcome)) if as_json else print_outcome(outcome)
