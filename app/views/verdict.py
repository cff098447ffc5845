"""The verdict that opens the inspector, the report, the exported page and usage; and the findings behind it."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ctxvet.text import one_line, plural, printable
from ctxvet.widgets.lines import Line, width_of, wrap
from ctxvet.workflow.explain.findings import Action, Finding, Total, Verdict, command_for

from .overview import dollars


class Paragraph(NamedTuple):
    """Text that hangs beside a sign. On a screen, one with a subject can be opened."""

    text: Line
    sign: Line = []  # noqa: RUF012
    subject: Finding | Total | None = None
    is_verbatim: bool = False  # it is printed on one line, so that it can be copied


class VerdictLine(NamedTuple):
    """One line, with the shell command and the action that go with it."""

    text: Line
    command: str
    action: Action | Literal["cost"]
    finding: Finding | None = None


def verdict_lines(verdict: Verdict) -> list[VerdictLine]:
    """Returns the total, and at most two findings."""
    command = command_for("report --history", verdict.session) if verdict.session else ""
    lines = [VerdictLine(_total(verdict), command, "cost")]
    for finding in verdict.leading:
        text = [(f"{estimate(finding.total.cost)} " if finding.total.cost else "", "bold warn"), (finding.title, "")]
        command = finding.paste if _is_command(finding) else ""
        lines.append(VerdictLine(text, command, finding.action, finding))
    return lines


def _total(verdict: Verdict) -> Line:
    line = [(dollars(verdict.cost), "bold"), (" at list prices", "")] if verdict.cost else [("No known cost", "bold")]
    if verdict.is_partial:
        line.append((" since the last compaction", ""))
    if abs(verdict.saved) >= 0.005:
        so_far = "saved about" if verdict.saved > 0 else "have yet to earn back"
        line.append((f"; folds {so_far} {dollars(abs(verdict.saved))}", ""))
    return [*line, (".", "")] if verdict.leading else [*line, (". Nothing is worth changing.", "")]


def estimate(amount: float) -> str:
    return f"~{dollars(amount)}" if amount >= 0.005 else dollars(amount)


def cost_caveats(lacks_output: bool, unpriced_calls: int) -> Iterator[Line]:
    if lacks_output:
        yield [("The client did not record all output, so the true cost is higher.", "muted")]
    if unpriced_calls:
        yield [(f"The cost leaves out {plural(unpriced_calls, 'call')} to models with no price.", "warn")]


def printed_verdict(verdict: Verdict) -> Iterator[Line]:
    """A command is never cut or wrapped, so that it can be copied."""
    lines = verdict_lines(verdict)
    widest = max(width_of(line.text) for line in lines)
    for line in lines:
        command = line.command or ("the fix is below" if line.finding else "")
        yield [*line.text, (" " * (widest - width_of(line.text) + 2), ""), (one_line(command, 1000), "accent")]


def findings_title(verdict: Verdict) -> str:
    return "What to change" if verdict.leading else "Too small to matter"


def finding_paragraphs(verdict: Verdict) -> Iterator[Paragraph]:
    pasted = set()
    for finding in verdict.findings:
        total = finding.total
        cost = estimate(total.cost) if total.cost else "›"
        yield Paragraph([(finding.title, "bold")], _sign(cost, "bold warn"), finding)
        where = f"In {plural(total.sessions, 'session')}. " if total.sessions > 1 else ""
        yield Paragraph([(where + finding.detail, "muted")], _sign(""))
        yield Paragraph([(finding.fix, "")], _sign("fix", "ok"))
        is_repeated = finding.paste in pasted and not _is_command(finding)
        paste = "(the same as above)" if is_repeated else printable(finding.paste)
        yield Paragraph([(paste, "accent")], _sign(""), is_verbatim=True)
        pasted.add(finding.paste)
        if total.session and finding.call and not verdict.is_partial:
            command = command_for(f"report --at {finding.call}", verdict.session or total.session.in_shell)
            yield Paragraph([(one_line(command, 1000), "muted")], _sign("see", "muted"), is_verbatim=True)


def printed(paragraphs: Iterable[Paragraph], width: int) -> Iterator[Line]:
    for paragraph in paragraphs:
        indent = width_of(paragraph.sign)
        first, *rest = [paragraph.text] if paragraph.is_verbatim else wrap(paragraph.text, width - indent)
        yield paragraph.sign + first
        yield from ([(" " * indent, ""), *row] for row in rest)


def _sign(text: str, tone: str = "") -> Line:
    return [(f"{text:>9} ", tone)]


def _is_command(finding: Finding) -> bool:
    return finding.paste.startswith("ctxvet ")
