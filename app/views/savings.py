"""What a plan would gain and cost."""

from ctxvet.compaction.apply import Result
from ctxvet.compaction.risks import Flag
from ctxvet.compaction.savings import Savings
from ctxvet.compaction.selection import Reason
from ctxvet.text import figure, plural, short
from ctxvet.widgets.lines import Line, Span

_FLAG_NOTE = {
    Flag.FAILING_TEST: "! failing test",
    Flag.NEWEST_VIEW: "! being edited",
    Flag.UNDIGESTED: "! undigested",
    Flag.REFETCHED: "! fetched again",
    Flag.SUPERSEDED: "✓ superseded",
}


def size_change(result: Result, measured: bool) -> Line:
    sizes = [
        (f"{figure(result.before, measured)} → ", ""),
        (figure(result.after, measured and not result.changed), "bold"),
    ]
    if result.freed > 0:
        return [*sizes, (f"  frees ~{short(result.freed)}", "bold ok")]
    return [
        *sizes,
        ("  would not shrink the context" if result.changed else "  nothing to clear", "bold warn"),
    ]


def verdict_note(cleared: bool, reason: Reason | None, flag: Flag | None) -> Span:
    if cleared:
        return (_FLAG_NOTE[flag], "warn" if flag.risky else "ok") if flag else ("cleared", "muted")
    return ("failing test" if reason is Reason.FAILING_TEST else reason or "", "muted")


def totals(result: Result, savings: Savings) -> list[tuple[str, str]]:
    """Labels and figures. All are estimates until a call measures the result."""
    removed = sum(entry.tokens for entry in (*result.replaced, *result.removed)) - result.thinking
    rows = [
        (f"{len(result.replaced) or len(result.removed):,} cleared", f"~{short(removed)}"),
        ("less placeholders", f"~{short(removed + result.thinking - result.freed)}"),
        ("plus later thinking", f"~{short(result.thinking)}"),
        ("freed, net", f"~{short(result.freed)}"),
    ]
    if savings.calls_gained is not None:
        rows.append(("calls gained", f"~{savings.calls_gained:,}"))
    cost = f" ${savings.rewrite_dollars:.2f}" if savings.rewrite_dollars is not None else ""
    rows.append(("cache rewrite", f"~{short(savings.rewritten)}{cost}"))
    if savings.cache_expired:
        rows.append(("pays back", "now: cache cold"))
    elif savings.payback_calls is not None:
        rows.append(("pays back after", f"~{plural(savings.payback_calls, 'call')}"))
    return rows
