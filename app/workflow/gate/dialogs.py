"""The dialogs that a client shows for the gate."""

from collections.abc import Iterator
from enum import StrEnum

from ctxvet.agents.gate import Choice, Dialog, Question
from ctxvet.checkpoint.agenda import Agenda, RuleStatus
from ctxvet.compaction.strategies.registry import CHECKPOINT, CLEAR, FOLD, OFFERED
from ctxvet.compaction.strategies.strategy import Strategy
from ctxvet.compaction.timing import can_stand_in
from ctxvet.text import one_line, printable, short
from ctxvet.workflow.compact.propose import estimates
from ctxvet.workflow.sessions.open_session import OpenSession

from . import wording

_LINE_LENGTH = 120
_MOST_FINDINGS = 4


class Key(StrEnum):
    """What a shim reports as the person's choice, besides the key of a strategy."""

    ALWAYS = "always"
    NO = "no"
    TYPED = "typed"
    APPROVE = "approve"
    APP = "app"
    NATIVE = "native"
    BACK = "back"
    LATER = "later"
    TIMEOUT = "timeout"


def choices(opened: OpenSession, question: Question, focus: str, problem: str) -> Dialog:
    snapshot = opened.snapshot
    before, left = snapshot.ledger.total, estimates(opened, snapshot)
    # A client's dialog has room for four choices, and a fold frees all that clearing would.
    useful = [way for way in OFFERED if left[way.key] < before and not (way is CLEAR and left[FOLD.key] < before)]
    ways = [_way(way, before, left[way.key], question) for way in useful]
    if focus or not can_stand_in(left[FOLD.key], snapshot.ledger, snapshot.thresholds):
        ways.reverse()
    app = Choice(Key.APP, "Review in the app", "Choose item by item, or edit a draft, in another terminal.")
    lines = [wording.gauge_of(snapshot)]
    lines += [f"Focus: {one_line(focus, _LINE_LENGTH)}"] if focus else []
    lines += [f"That did not work: {one_line(problem, 300)}"] if problem else []
    is_due = question.trigger == "auto"
    title = "The context is full. How should ctxvet make room?" if is_due else "How should ctxvet make room?"
    waits = f"{one_line(snapshot.session.title, 60) or opened.agent.name} waits for you to approve a compaction."
    notification = waits if is_due and question.event == "compact" else ""
    return Dialog(title, tuple(lines), (*ways, app, _not_now(opened, question)), notification=notification)


def review(agenda: Agenda, text: str, problem: str) -> Dialog:
    lines = [f"Drafted without the model: {one_line(problem, _LINE_LENGTH)}."] if problem else []
    lines += [one_line(_gist(entry), _LINE_LENGTH) for entry in dict.fromkeys(agenda.goal[:1] + agenda.goal[-1:])]
    lines += [f"Next: {one_line(_gist(entry).removeprefix('Next: '), _LINE_LENGTH)}" for entry in agenda.next_steps[:1]]
    findings = [one_line(line, _LINE_LENGTH) for line in _findings(agenda)]
    lines += findings[:_MOST_FINDINGS]
    if more := findings[_MOST_FINDINGS:]:
        lines.append(f"… and {len(more)} more, which the app lists.")
    if agenda.is_clear and not agenda.left_out:
        lines.append("The checks found nothing missing, and nothing without a source.")
    answers = (
        Choice(Key.APPROVE, f"Approve: {_change(agenda.before_tokens, agenda.after_tokens)}"),
        Choice(Key.APP, "Review in the app", "Edit it, or keep and drop rules one by one."),
        Choice(Key.BACK, "Reject", "Back to the choices. Or type a focus below, for another draft."),
    )
    notification = "A checkpoint is ready for your approval."
    return Dialog("Approve this checkpoint?", tuple(lines), answers, printable(text), notification=notification)


def elsewhere(opened: OpenSession) -> Dialog:
    lines = (wording.open_the_app(opened.snapshot.session), "Once you decide there, the task goes on here.")
    answers = (
        Choice(Key.BACK, "Back to the choices"),
        Choice(Key.NATIVE, f"Let {opened.agent.name} summarise", "Unseen, with your words and pins added."),
        Choice(Key.LATER, "Not now"),
    )
    return Dialog("ctxvet is waiting for your review. Or decide here?", lines, answers)


def _way(strategy: Strategy, before: int, after: int, question: Question) -> Choice:
    name = strategy.title.capitalize()
    if strategy is not CHECKPOINT:
        return Choice(strategy.key, f"{name}: {_change(before, after)}", strategy.meaning)
    writer = "This session's model" if question.can_summarize else "ctxvet"
    label = f"{name}: {short(before)} → roughly {short(round(after, -3))}"
    return Choice(strategy.key, label, f"{writer} drafts it for you to approve.")


def _not_now(opened: OpenSession, question: Question) -> Choice:
    snapshot = opened.snapshot
    if question.trigger != "auto":
        return Choice(Key.LATER, "Not now")
    if not question.can_defer:
        return Choice(Key.LATER, "Not now", f"{opened.agent.name} cannot go on without compacting, so the task stops.")
    if snapshot.ledger.total >= snapshot.thresholds.blocking:
        return Choice(Key.LATER, "Not now", "The context is at its hard limit, so the task stops.")
    return Choice(Key.LATER, "Not now", "The task goes on. ctxvet asks again as the context grows.")


def _change(before: int, after: int) -> str:
    return f"{short(before)} → ~{short(after)}, frees {max(before - after, 0) / max(before, 1):.0%}"


def _gist(entry: str) -> str:
    """An entry's words, without its bullet and fences."""
    return " ".join(line for line in entry.removeprefix("- ").split("\n") if not line.startswith("```"))


def _findings(agenda: Agenda) -> Iterator[str]:
    """What needs a decision, the gravest first."""
    captions = {
        RuleStatus.NEW: "New rule",
        RuleStatus.DOUBTFUL: "Not listed as a rule",
    }
    yield from (f"Missing: {check.text}" for check in agenda.missing)
    yield from (f"Left out of your messages: {excerpt.text}" for excerpt in agenda.left_out)
    yield from (f"Left empty: {heading}" for heading in agenda.uncovered)
    yield from (f"No source: {claim.text}" for claim in agenda.unsupported)
    if agenda.unread_tools:
        yield "Files, tests and to-dos are unchecked: ctxvet knows none of this session's tools."
    yield from (f"{captions[rule.status]}: {rule.text}" for rule in agenda.rules if rule.status in captions)
    yield from map(_gist, agenda.running)
