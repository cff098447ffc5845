"""`ctxvet draft`."""

import asyncio
import sys

import click

from ctxvet.checkpoint.agenda import RuleStatus, rule_choices
from ctxvet.compaction.cut import range_of_rounds
from ctxvet.summarizers.registry import summarizers
from ctxvet.summarizers.summarizer import Options
from ctxvet.text import one_line, printable, short
from ctxvet.workflow.compact.deliver import not_carried
from ctxvet.workflow.compact.draft_job import DraftJob
from ctxvet.workflow.compact.drafting import Drafter, Review
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .options import json_option, session_argument, window_option
from .output import print_json, say

_MOST_LISTED = 5


@click.command("draft")
@session_argument
@click.option(
    "--summarizer",
    type=click.Choice(list(summarizers())),
    help="Who writes the draft (default: local, which needs no model).",
)
@click.option("--template", type=click.Choice(["checkpoint", "nine-section"]))
@click.option("--instructions", help="Extra instructions for a model.")
@click.option(
    "--model",
    help="The model that writes the draft (default: the session's), or that of a transcript which names none.",
)
@click.option("--keep-rounds", type=click.IntRange(0), metavar="N", help="Keep the last N API rounds as they are.")
@click.option("--range", "rounds", type=(int, int), metavar="FIRST LAST", help="Summarise only these rounds.")
@click.option("--dry-run", is_flag=True, help="Show what a model draft would send and cost, and stop.")
@window_option
@json_option
def draft_command(
    session: str,
    summarizer: str | None,
    template: str | None,
    instructions: str | None,
    model: str | None,
    keep_rounds: int | None,
    rounds: tuple[int, int] | None,
    dry_run: bool,
    window: int | None,
    as_json: bool,
) -> None:
    """Print an editable checkpoint. Nothing changes until `ctxvet approve`."""

    if rounds and keep_rounds is not None:
        raise click.UsageError("give --range or --keep-rounds, not both")
    drafter = _drafter(open_session(Workspace.load(window, model), session), rounds, keep_rounds)
    job = DraftJob(drafter, summarizer or "", Options(template or "", model or "", instructions or ""))
    if not job.summarizer.sends and (instructions or dry_run or model not in (None, drafter.snapshot.session.model)):
        raise click.UsageError("--model, --instructions and --dry-run need a summarizer that asks a model")
    if quote := job.quote():
        say(str(quote))
    if dry_run:
        if as_json:
            print_json(quote)
        return
    review = drafter.review(asyncio.run(job.write(_show_progress)))
    if as_json:
        print_json({"draft": review.draft.render()} | review_facts(drafter, review))
    else:
        click.echo(review.draft.render(), nl=False)
        say_review(drafter, review)


def _drafter(opened: OpenSession, rounds: tuple[int, int] | None, keep_rounds: int | None) -> Drafter:

    entries = opened.snapshot.entries
    if keep_rounds is not None:
        rounds = (0, (entries[-1].round if entries else 0) - keep_rounds)
    first, last = range_of_rounds(entries, *rounds) if rounds else ("", "")
    return Drafter(opened, opened.snapshot, first, last)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(printable(text), err=True, nl=False)


def review_facts(drafter: Drafter, review: Review) -> dict[str, object]:

    return {
        "before_tokens": review.result.before,
        "after_tokens": review.result.after,
        "missing": [{"topic": check.topic, "text": check.text, "kept": check.kept} for check in review.missing],
        "unsupported": drafter.unsupported(review.draft),
        "left_out": [{"what": one_line(found.text, 80), "archived_at": found.detail} for found in review.left_out],
        "doubtful_rules": _offered_rules(drafter, review),
        "revoked_rules": [],
        "unread_tools": drafter.evidence.unread_tools(),
        "not_carried": not_carried(drafter.opened),
    }


def say_review(drafter: Drafter, review: Review) -> None:

    result = review.result
    shrinks = "" if result.freed > 0 else " This checkpoint would not shrink the context."
    sizes = f"from ~{short(result.before)} to ~{short(result.after)} tokens"
    say(f"Approved, it would take the context {sizes}.{shrinks}")
    for check in review.missing:
        say(f"missing {check.topic}: {one_line(check.text)}")
    left_out = review.left_out
    for found in left_out[:_MOST_LISTED]:
        say(f"your message is not there whole: {one_line(found.text, 80)}")
    if len(left_out) > _MOST_LISTED:
        say(f"not there whole: {len(left_out) - _MOST_LISTED:,} more, which --json lists")
    for claim in drafter.unsupported(review.draft):
        say(f"no source for this {claim.topic}: {one_line(claim.text)}")
    for rule in _offered_rules(drafter, review):
        say(f"perhaps a rule, not listed: {one_line(rule)}")
    if tools := drafter.evidence.unread_tools():
        say(f"No tool is understood ({one_line(', '.join(tools), 100)}), so files, tests and to-dos are not checked.")
    for sentence in not_carried(drafter.opened):
        say(sentence)


def _offered_rules(drafter: Drafter, review: Review) -> list[str]:

    choices = rule_choices(drafter.evidence, review.draft)
    return [rule.text for rule in choices if rule.status is RuleStatus.DOUBTFUL and not rule.kept]
