"""`ctxvet draft`, `approve` and `memory`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..text import one_line, printable, short
from .options import json_option, model_option, out_option, session_argument, window_option
from .output import outcome_facts, print_json, print_outcome, say

if TYPE_CHECKING:
    from ..compaction.draft import Draft
    from ..workflow.drafting import Drafter, Review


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
    from ..compaction.cut import range_of_rounds
    from ..workflow.drafting import Drafter
    from ..workflow.sessions import open_session
    from ..workflow.workspace import Workspace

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
        print_json({"draft": draft.render()} | _review_facts(drafter, review))
    else:
        click.echo(draft.render(), nl=False)
        _say_review(drafter, review)


def _model_draft(
    drafter: "Drafter",
    route: str,
    template: str | None,
    instructions: str | None,
    model: str | None,
    dry_run: bool,
) -> "Draft | None":
    import asyncio

    from ..workflow.model_drafts import ModelDraft

    job = ModelDraft(drafter, route, model, template, instructions)
    say(job.quote())
    if dry_run:
        return None
    return asyncio.run(
        job.write(lambda text: click.echo(printable(text), err=True, nl=False) if sys.stderr.isatty() else None)
    )


def _review_facts(drafter: "Drafter", review: "Review") -> dict[str, object]:
    return {
        "before_tokens": review.result.before,
        "after_tokens": review.result.after,
        "missing": [{"topic": check.topic, "text": check.text, "kept": check.kept} for check in review.missing],
        "unsupported": drafter.unsupported(review.draft),
        "left_out": [{"what": found.text, "archived_at": found.detail} for found in drafter.words.left_out],
    }


def _say_review(drafter: "Drafter", review: "Review") -> None:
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
    from ..workflow.approval import approve_draft
    from ..workflow.drafting import Drafter, decode_draft, read_draft
    from ..workflow.opened import Opened
    from ..workflow.workspace import Workspace

    parsed = decode_draft(sys.stdin.buffer, "standard input") if str(draft) == "-" else read_draft(draft)
    opened = Opened.at_path(Workspace.load(window, model, out), Path(parsed.header.path))
    if only_check:
        drafter = Drafter.resuming(opened, parsed)
        review = drafter.review(parsed)
        print_json(_review_facts(drafter, review)) if as_json else _say_review(drafter, review)
        raise click.exceptions.Exit(1 if review.missing_rules else 0)
    outcome = approve_draft(opened, parsed, allow_missing)
    if outcome.event.after_tokens >= outcome.event.before_tokens:
        say("This checkpoint does not shrink the context.")
    print_json(outcome_facts(outcome)) if as_json else print_outcome(outcome)


@click.command("memory")
@session_argument
@click.option("--edit", is_flag=True, help="Open the notes in $EDITOR.")
@click.option("--pin", metavar="TEXT", help="Keep this text verbatim through every checkpoint.")
@click.option("--retire", metavar="ID", help="Retire the pin with this id.")
def memory_command(session: str, edit: bool, pin: str | None, retire: str | None) -> None:
    """Show or change the notes and pins that outlive a session's compactions."""
    from ..errors import CtxvetError
    from ..store.files import file_name
    from ..workflow.sessions import open_session
    from ..workflow.workspace import Workspace

    notes = open_session(Workspace.load(), session).notes
    if edit:
        notes.save_memory(notes.memory())
        click.edit(filename=str(notes.memory_file))
    if pin:
        notes.save_pins(notes.pins() | {f"note-{file_name(pin)[:6]}": printable(pin)})
    if retire:
        if retire not in (pins := notes.pins()):
            raise CtxvetError(f"{retire}: no such pin")
        notes.save_pins({id: text for id, text in pins.items() if id != retire})
    pinned = [f"pin {id}: {one_line(text)}" for id, text in notes.pins().items()]
    click.echo(printable("\n".join([notes.memory().rstrip(), *pinned]).strip()) or "No notes or pins yet.")
