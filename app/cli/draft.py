"""`ctxvet draft`."""

import sys
from typing import TYPE_CHECKING

import click

from ctxvet.text import one_line, printable, short

from .options import json_option, session_argument, window_option
from .output import print_json, say

if TYPE_CHECKING:
    from ctxvet.checkpoint.draft import Draft
    from ctxvet.workflow.compact.drafting import Drafter, Review


@click.command("draft")
@session_argument
@click.option(
    "--summarizer",
    type=click.Choice(["local", "api", "claude", "memory"]),
    help="local needs no model. api and claude send the history to one. memory uses the session's notes.",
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
    from ctxvet.compaction.cut import range_of_rounds
    from ctxvet.workflow.compact.drafting import Drafter
    from ctxvet.workflow.sessions.lookup import open_session
    from ctxvet.workflow.workspace import Workspace

    if rounds and keep_rounds is not None:
        raise click.UsageError("give --range or --keep-rounds, not both")
    workspace = Workspace.load(window)
    opened = open_session(workspace, session)
    entries = opened.snapshot.entries
    if keep_rounds is not None:
        rounds = (0, (entries[-1].round if entries else 0) - keep_rounds)
    drafter = Drafter(opened, opened.snapshot, *(range_of_rounds(entries, *rounds) if rounds else ()))
    summarizer = summarizer or workspace.settings.summarizer.default
    if summarizer in ("api", "claude"):
        if not (draft := _model_draft(drafter, summarizer, template, instructions, model, dry_run)):
            return
    elif (model and model != opened.snapshot.session.model) or instructions or dry_run:
        raise click.UsageError("--model, --instructions and --dry-run need --summarizer api or claude")
    else:
        draft = drafter.from_memory() if summarizer == "memory" else drafter.local(template)
    review = drafter.review(draft)
    if as_json:
        print_json({"draft": draft.render()} | review_facts(drafter, review))
    else:
        click.echo(draft.render(), nl=False)
        say_review(drafter, review)


def _model_draft(
    drafter: "Drafter",
    route: str,
    template: str | None,
    instructions: str | None,
    model: str | None,
    dry_run: bool,
) -> "Draft | None":
    import asyncio

    from ctxvet.workflow.compact.model_drafts import ModelDraft

    job = ModelDraft(drafter, route, model, template, instructions)
    say(job.quote())
    if dry_run:
        return None
    return asyncio.run(
        job.write(lambda text: click.echo(printable(text), err=True, nl=False) if sys.stderr.isatty() else None)
    )


def review_facts(drafter: "Drafter", review: "Review") -> dict[str, object]:
    return {
        "before_tokens": review.result.before,
        "after_tokens": review.result.after,
        "missing": [{"topic": check.topic, "text": check.text, "kept": check.kept} for check in review.missing],
        "unsupported": drafter.unsupported(review.draft),
        "left_out": [{"what": found.text, "archived_at": found.detail} for found in drafter.words.left_out],
    }


def say_review(drafter: "Drafter", review: "Review") -> None:
    result = review.result
    shrinks = "" if result.freed > 0 else " This checkpoint would not shrink the context."
    sizes = f"from ~{short(result.before)} to ~{short(result.after)} tokens"
    say(f"Approved, it would take the context {sizes}.{shrinks}")
    for check in review.missing:
        say(f"missing {check.topic}: {one_line(check.text)}")
    for found in drafter.words.left_out:
        say(f"over budget, archived: {found.text}")
    for claim in drafter.unsupported(review.draft) if review.draft.header.summarizer in ("api", "claude") else ():
        say(f"no source for this {claim.topic}: {one_line(claim.text)}")
