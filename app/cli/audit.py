"""`ctxvet audit`."""

import click

from ctxvet.checkpoint.checks import Check
from ctxvet.views.checks import audit_heading, audit_tally, check_row, nearest_row, unsupported_row, worst_first
from ctxvet.widgets.lines import clip
from ctxvet.workflow.compact.audit import Audit, audit
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.workspace import Workspace

from .options import json_option, session_argument
from .output import page_width, print_json, print_lines, say


@click.command("audit")
@session_argument
@click.option("--all", "everything", is_flag=True, help="Also list what was kept verbatim, or lost already.")
@json_option
def audit_command(session: str, everything: bool, as_json: bool) -> None:
    """Show what each past compaction kept word for word, and what it did not."""
    audits = audit(open_session(Workspace.load(), session))
    if as_json:
        print_json({"compactions": list(map(_facts, audits))})
        return
    if not audits:
        say("This file holds no compaction with the messages from before it.")
    width, lost_earlier = page_width(), set[tuple[str, str]]()
    for found in audits:
        rows = []
        for check in worst_first(found.checks):
            if everything or (check.missing and (check.topic, check.text) not in lost_earlier):
                rows += [check_row(check), nearest_row(check)]
        lost_earlier = {("prompt", check.text) for check in found.checks if check.missing}
        rows += map(unsupported_row, found.unsupported)
        print_lines([audit_heading(found), audit_tally(found), *(clip(row, width) for row in rows if row), []])


def _facts(found: Audit) -> dict[str, object]:
    return {
        "number": found.number,
        "trigger": found.compaction.trigger,
        "by_ctxvet": found.ours,
        "before_tokens": found.compaction.before_tokens,
        "after_tokens": found.after_tokens,
        "summary_tokens": found.summary_tokens,
        "checks": list(map(_check_facts, found.checks)),
        "unsupported": found.unsupported,
        "starts_mid_conversation": found.headless,
        "summary_unreadable": found.sealed,
    }


def _check_facts(check: Check) -> dict[str, object]:
    return {name: getattr(check, name) for name in ("topic", "text", "kept", "nearest", "source")}
