"""`ctxvet usage`."""

from datetime import datetime

import click

from ctxvet.ledger.attribution import apportion
from ctxvet.ledger.expenses import Account
from ctxvet.workflow.explain.findings import Finding, Total
from ctxvet.workflow.sessions.lookup import unreadable_stores
from ctxvet.workflow.usage.totals import Scope, UsageTotals, dearest_first, measure_usage
from ctxvet.workflow.workspace import Workspace

from .options import json_option
from .output import page_width, print_json, print_lines, reading_sessions, say

Facts = dict[str, object]

_DATE = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"])


@click.command("usage")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Only the calls of the last N days.")
@click.option("--since", type=_DATE, metavar="DATE", help="Only the calls since DATE, beside as long a period before.")
@click.option("--all", "everywhere", is_flag=True, help="Every project, not only this one.")
@json_option
def usage_command(days: int | None, since: datetime | None, everywhere: bool, as_json: bool) -> None:
    """Sum what this project's sessions cost, and say what to change."""
    if since and days:
        raise click.UsageError("give --since or --days, not both")
    if since and not (since.year > 1970 and since.timestamp() < datetime.now().timestamp()):
        raise click.BadParameter("give a date between 1971 and now", param_hint="--since")
    workspace = Workspace.load()
    scope = Scope(everywhere, since.timestamp()) if since else Scope(everywhere).last_days(days)
    with reading_sessions() as progress:
        usage = measure_usage(workspace, scope, progress)
        previous = measure_usage(workspace, scope.previous(), progress) if since else None
    if as_json:
        print_json(_facts(workspace, usage) | ({"previous": _facts(workspace, previous)} if previous else {}))
    else:
        from ctxvet.views.usage import usage_page

        print_lines(usage_page(usage, usage.verdict(workspace), previous, page_width()))
    for reason in unreadable_stores(workspace):
        say(f"ctxvet: {reason}")


def _facts(workspace: Workspace, usage: UsageTotals) -> Facts:
    totals = usage.totals
    again = totals[Account.FETCHED_AGAIN][""]
    return {
        "sessions": usage.sessions,
        "unreadable_sessions": usage.unreadable,
        "calls": usage.calls,
        "unpriced_calls": usage.unpriced_calls,
        "cost_usd": usage.cost,
        "carried_tokens": round(usage.carried_tokens),
        "cost_per_call_usd": usage.cost_per_call,
        "cost_per_session_usd": usage.cost_per_session,
        "saved_usd": usage.saved,
        "findings": [_finding(finding) for finding in usage.verdict(workspace).findings],
        "by_project": _split("project", dearest_first(totals[Account.PROJECT])),
        "by_day": _split("day", sorted(totals[Account.DAY].items())),
        "by_model": _split("model", dearest_first(totals[Account.MODEL])),
        "sources": _sources(usage),
        "prefix": _figures(totals[Account.PREFIX][""]) | {"tokens_by_day": usage.prefix_by_day},
        "compactions": usage.compactions,
        "fetched_again": _figures(again) | {"count": again.count},
        "cache_misses": [_misses(usage, kind, total) for kind, total in dearest_first(totals[Account.MISS])],
    }


def _split(key: str, totals: list[tuple[str, Total]]) -> list[Facts]:
    return [{key: name, "sessions": total.sessions, "calls": total.count, **_figures(total)} for name, total in totals]


def _sources(usage: UsageTotals) -> list[Facts]:
    weights = [total.carried_tokens for total in usage.sources.values()]
    carried = apportion(round(usage.carried_tokens), weights)
    return [
        {
            "layer": source.layer,
            "kind": source.kind,
            "name": source.name,
            "carried_tokens": tokens,
            "cost_usd": total.cost,
            "sessions": total.sessions,
        }
        for (source, total), tokens in zip(usage.sources.items(), carried, strict=True)
    ]


def _finding(finding: Finding) -> Facts:
    session = finding.total.session
    assert session
    return {
        "kind": finding.kind,
        "name": finding.name,
        "title": finding.title,
        "detail": finding.detail,
        **_figures(finding.total),
        "sessions": finding.total.sessions,
        "fix": f"{finding.fix} {finding.paste}",
        "paste": finding.paste,
        "evidence": {"session": session.id, "path": str(session.ref), "call": finding.call},
    }


def _misses(usage: UsageTotals, kind: str, total: Total) -> Facts:
    after = usage.tools_before(kind)
    return {"cause": kind, "count": total.count, "tokens": total.tokens, "cost_usd": total.cost, "after": after}


def _figures(total: Total) -> Facts:
    return {"cost_usd": total.cost, "carried_tokens": round(total.carried_tokens)}
