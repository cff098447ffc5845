"""What a plan would gain and cost."""

from ctxvet.compaction.apply import Result
from ctxvet.compaction.risks import Flag
from ctxvet.compaction.strategies.strategy import Reason
from ctxvet.text import figure, plural, short
from ctxvet.widgets.lines import Line, Span
from ctxvet.workflow.compact.propose import Savings

_FLAG_NOTE = {
    Flag.FAILING_TEST: "! failing test",
    Flag.NEWEST_VIEW: "! being edited",
    Flag.UNDIGESTED: "! undigested",
    Flag.REFETCHED: "! fetched again",
    Flag.SUPERSEDED: "✓ superseded",
}


def size_change(result: Result, measured: bool) -> Line:
    verdict = f"  frees ~{short(result.freed)}", "bold ok"
    if not result.changed:
        verdict = "  nothing to clear", "bold warn"
    elif result.freed <= 0:
        verdict = "  would not shrink the context", "bold warn"
    after = figure(result.after, measured and not result.changed)
    return [(f"{figure(result.before, measured)} → ", ""), (after, "bold"), verdict]


def verdict_note(cleared: bool, reason: Reason | None, flag: Flag | None, folded: bool = False) -> Span:
    if flag and (cleared or folded):
        return _FLAG_NOTE[flag], "warn" if flag.risky else "ok"
    if folded:
        return "outdated" if reason is Reason.STALE else "folded", "muted"
    if cleared:
        return "cleared", "muted"
    if reason is Reason.FAILING_TEST:
        return "failing test", "muted"
    return reason or "", "muted"


def totals(result: Result, savings: Savings) -> list[tuple[str, str]]:
    """Returns labels with their figures. All are estimates until a call measures the result."""
    leaving = {entry.item.id: entry.tokens for entry in (*result.replaced, *result.removed, *result.folded)}
    removed = sum(leaving.values()) - result.thinking
    taken, stand_ins = f"{len(result.replaced) or len(result.removed):,} cleared", "less placeholders"
    if result.folded:
        taken, stand_ins = f"{len(result.lines) + len(result.replaced):,} folded", "less their lines"
    rows = [
        (taken, f"~{short(removed)}"),
        (stand_ins, f"~{short(removed + result.thinking - result.freed)}"),
        ("plus later thinking", f"~{short(result.thinking)}"),
        ("freed, net", f"~{short(result.freed)}"),
    ]
    if savings.calls_gained is not None:
        rows.append(("calls gained", f"~{savings.calls_gained:,}"))
    cost = f" ${savings.rewrite_dollars:.2f}" if savings.rewrite_dollars is not None else ""
    rows.append(("cache rewrite", f"~{short(savings.rewritten)}{cost}"))
    if savings.payback_calls is not None:
        cold = " (cache cold)" if savings.cache_expired else ""
        rows.append(("pays back after", f"~{plural(savings.payback_calls, 'call')}{cold}"))
    return rows
