"""`ctxvet audit`."""

import click

from .options import json_option, session_argument
from .output import page_width, print_json, print_lines, say


@click.command("audit")
@session_argument
@click.option("--all", "everything", is_flag=True, help="Also list what was kept verbatim.")
@json_option
def audit_command(session: str, everything: bool, as_json: bool) -> None:
    """Show what each past compaction kept word for word, and what it did not."""
    from ctxvet.views.checks import audit_heading, audit_tally, check_row, nearest_row, unsupported_row, worst_first
    from ctxvet.widgets.lines import clip
    from ctxvet.workflow.compact.audit import audit
    from ctxvet.workflow.sessions.lookup import open_session
    from ctxvet.workflow.workspace import Workspace

    audits = audit(open_session(Workspace.load(), session))
    if as_json:
        compactions = [
            {
                "number": found.number,
                "trigger": found.compaction.trigger,
                "by_ctxvet": found.ours,
                "before_tokens": found.compaction.before_tokens,
                "after_tokens": found.after_tokens,
                "summary_tokens": found.summary_tokens,
                "checks": [
                    {"topic": c.topic, "text": c.text, "kept": c.kept, "nearest": c.nearest, "source": c.source}
                    for c in found.checks
                ],
                "unsupported": found.unsupported,
                "starts_mid_conversation": found.headless,
                "summary_unreadable": found.sealed,
            }
            for found in audits
        ]
        print_json({"compactions": compactions})
        return
    if not audits:
        say("This file holds no compaction with the messages from before it.")
    for found in audits:
        rows = []
        for check in worst_first(found.checks):
            if everything or check.missing:
                rows.append(check_row(check))
            if check.nearest:
                rows.append(nearest_row(check))
        rows += map(unsupported_row, found.unsupported)
        print_lines([audit_heading(found), audit_tally(found), *(clip(row, page_width()) for row in rows), []])
