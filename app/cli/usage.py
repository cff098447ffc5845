"""`ctxvet usage`."""

import click

from ctxvet.ledger.attribution import apportion
from ctxvet.ledger.sources import Source
from ctxvet.views.findings import finding_detail, finding_title
from ctxvet.workflow.sessions.lookup import unreadable_stores
from ctxvet.workflow.usage.findings import Finding, findings
from ctxvet.workflow.usage.totals import Scope, Total, Usage, measure_usage
from ctxvet.workflow.workspace import Workspace

from .options import json_option
from .output import page_width, print_json, print_lines, say
from .progress import reading_sessions

Facts = dict[str, object]


@click.command("usage")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Only the calls of the last N days.")
@click.option("--all", "everywhere", is_flag=True, help="Every project, not only this one.")
@json_option
def usage_command(days: int | None, everywhere: bool, as_json: bool) -> None:
    """Sum what filled the contexts of this project's sessions, and say what to change."""
    workspace = Workspace.load()
    with reading_sessions() as progress:
        usage = measure_usage(workspace, Scope(everywhere, days), progress)
    found = findings(workspace, usage)
    if as_json:
        print_json(_facts(usage, found))
    else:
        from ctxvet.views.usage import usage_page

        print_lines(usage_page(usage, found, page_width()))
    for reason in unreadable_stores(workspace):
        say(f"ctxvet: {reason}")


def _facts(usage: Usage, found: list[Finding]) -> Facts:
    weights = [round(total.carried_tokens * 1000) for total in usage.sources.values()]
    carried = apportion(round(usage.carried_tokens), weights)
    return {
        "sessions": usage.sessions,
        "unreadable_sessions": usage.unreadable,
        "calls": usage.calls,
        "unpriced_calls": usage.unpriced_calls,
        "cost_usd": usage.cost,
        "carried_tokens": round(usage.carried_tokens),
        "sources": list(map(_source, usage.sources, usage.sources.values(), carried)),
        "findings": [_finding(finding, usage) for finding in found],
        "prefix": _figures(usage.prefix) | {"tokens_by_day": usage.prefix_by_day},
        "compactions": usage.compactions,
        "fetched_again": _figures(usage.fetched_again) | {"count": usage.fetched_again.count},
        "cache_misses": [
            {"cause": kind, "count": total.count, "tokens": total.tokens, "cost_usd": total.cost}
            for kind, total in usage.misses.items()
        ],
    }


def _source(source: Source, total: Total, carried: int) -> Facts:
    return {
        "layer": source.layer,
        "kind": source.kind,
        "name": source.name,
        "carried_tokens": carried,
        "cost_usd": total.cost,
        "sessions": total.sessions,
    }


def _finding(finding: Finding, usage: Usage) -> Facts:
    total, session = finding.total, finding.total.seen_in
    assert session
    return {
        "kind": finding.kind,
        "name": finding.source.name if finding.source else finding.miss or ", ".join(finding.names),
        "title": finding_title(finding),
        "detail": finding_detail(finding, usage),
        **_figures(total),
        "sessions": total.sessions,
        "fix": finding.fix,
        "evidence": {"session": session.id, "path": str(session.ref), "call": total.dearest.call},
    }


def _figures(total: Total) -> Facts:
    return {"cost_usd": total.cost, "carried_tokens": round(total.carried_tokens)}
