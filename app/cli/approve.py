"""`ctxvet approve`."""

import sys
from pathlib import Path

import click

from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.deliver import not_carried
from ctxvet.workflow.compact.drafting import Drafter, decode_draft, read_draft
from ctxvet.workflow.sessions.kept import reopen
from ctxvet.workflow.workspace import Workspace

from .draft import review_facts, say_review
from .options import json_option, model_option, out_option, window_option
from .output import outcome_facts, print_json, print_outcome, say


@click.command("approve")
@click.argument("draft", type=click.Path(path_type=Path, allow_dash=True))
@click.option("--allow-missing", is_flag=True, help="Approve although a rule is missing. The event records it.")
@click.option("--check", "only_check", is_flag=True, help="Run the checks, and change nothing.")
@out_option
@window_option
@model_option
@json_option
def approve_command(
    draft: Path,
    allow_missing: bool,
    only_check: bool,
    out: Path | None,
    window: int | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Check a draft and apply it."""
    parsed = decode_draft(sys.stdin.buffer, "standard input") if str(draft) == "-" else read_draft(draft)
    opened = reopen(Workspace.load(window, model, out), parsed.header.path, parsed.header.session)
    if only_check:
        drafter = Drafter.resuming(opened, parsed)
        review = drafter.review(parsed)
        print_json(review_facts(drafter, review)) if as_json else say_review(drafter, review)
        raise click.exceptions.Exit(1 if review.missing_rules else 0)
    outcome = approve_draft(opened, parsed, allow_missing)
    for sentence in not_carried(opened):
        say(sentence)
    if outcome.event.after_tokens >= outcome.event.before_tokens:
        say("This checkpoint does not shrink the context.")
    print_json(outcome_facts(outcome)) if as_json else print_outcome(outcome)
