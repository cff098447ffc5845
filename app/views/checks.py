"""The checklist of a draft or an audit."""

from ctxvet.checkpoint.checks import Check, Kept, Subject, Unsupported
from ctxvet.text import one_line, short
from ctxvet.widgets.lines import Line, Span, joined
from ctxvet.workflow.compact.audit import Audit

TOPICS: tuple[Subject, ...] = ("rule", "prompt", "file", "error", "to-do")
_SIGN: dict[Kept, Span] = {
    Kept.VERBATIM: ("✓ verbatim    ", "ok"),
    Kept.ABSENT: ("✗ not verbatim", "bold danger"),
}


def worst_first(checks: list[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: (not check.missing, TOPICS.index(check.topic)))


def check_row(check: Check) -> Line:
    return [_SIGN[check.kept], (f" {check.topic:<7}", "muted"), (one_line(check.text, 300), "")]


def nearest_row(check: Check) -> Line:
    """Returns the summary's nearest passage, or nothing if it has none."""
    return [("nearest".rjust(14).ljust(22), "muted"), (check.nearest, "italic muted")] if check.nearest else []


def unsupported_row(claim: Unsupported) -> Line:
    return [
        ("? no source   ", "bold violet"),
        (f" {claim.topic:<7}", "muted"),
        (one_line(claim.text, 300), ""),
    ]


def audit_heading(audit: Audit) -> Line:
    before = f"{short(audit.compaction.before_tokens)} → " if audit.compaction.before_tokens else ""
    after = short(audit.after_tokens) if audit.after_tokens else "not measured yet"
    kind = "ctxvet checkpoint" if audit.ours else f"native {one_line(audit.compaction.trigger, 20)}".strip()
    parts = [
        f"{kind}",
        f"{before}{after}",
        "summary unread" if audit.sealed else f"summary ~{short(audit.summary_tokens)}",
    ]
    return joined([[(f"Compaction {audit.number}", "bold accent")], *([(part, "")] for part in parts)])


def audit_tally(audit: Audit) -> Line:
    tallies = {topic: tally for topic in TOPICS if (tally := audit.tally(topic))}
    kept = (f"{topic}s {tally[Kept.VERBATIM]}/{tally.total()}" for topic, tally in tallies.items())
    counts = "" if audit.sealed else f"verbatim: {', '.join(kept) or 'nothing to check'}. "
    return [(counts, "muted"), (audit.caveat, "warn")]
