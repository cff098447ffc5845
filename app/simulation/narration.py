"""One plain sentence for each thing that happens in a replay, with the session's own numbers."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from ctxvet.checkpoint.restore import Restored
from ctxvet.compaction.apply import Result
from ctxvet.compaction.selection import Rule, Selector
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.items import Kind
from ctxvet.settings import Settings
from ctxvet.text import duration, plural, short

from .policies import Policy, level


class EventKind(StrEnum):
    """What can happen in a replay. `simulate --json` prints the keys."""

    LINE = "line_crossed"
    BLOCKED = "blocked"
    MICRO = "micro_compact"
    AUTO = "auto_compact"
    AGENT = "agent_compact"
    RESTORE = "restore"
    FAILED = "summary_failed"
    BREAKER = "breaker_open"


class Event(Struct, frozen=True, omit_defaults=True):
    """Something that happened in a replay, with the sentence that explains it."""

    kind: EventKind
    call: int  # how many calls came before it
    before_tokens: int
    after_tokens: int
    text: str
    summary_tokens: int = 0
    summary_basis: str = ""  # "assumed" or "recorded"


_MEANING = {
    "soft": "a good moment for a checkpoint",
    "warning": "the client starts to warn",
    "error": "the client's warning turns into an error",
    "auto_compact": "the client would compact here",
    "blocking": "a real session stops here, so the rest of this curve is hypothetical",
}


def _named(at: str | int, tokens: int) -> str:
    return f"the {at.replace('_', '-')} line ({tokens:,})" if isinstance(at, str) else f"the threshold ({at:,})"


def crossed(call: int, tokens: int, line: str, thresholds: Thresholds) -> Event:
    text = f"At ~{tokens:,} tokens the context is past {_named(line, level(line, thresholds))}: {_MEANING[line]}."
    return Event(EventKind.BLOCKED if line == "blocking" else EventKind.LINE, call, tokens, tokens, text)


def routine_cause(policy: Policy, thresholds: Thresholds, tokens: int, results: int) -> str:
    rules = policy.rules
    if rules.clear_above_results:
        return f"Live results (~{results:,}) are over their budget ({rules.clear_above_results:,})"
    if rules.clear_above:
        return f"~{tokens:,} tokens is past {_named(rules.clear_above, level(rules.clear_above, thresholds))}"
    return "Another round has passed"


def idle_cause(seconds: float) -> str:
    return f"After {duration(seconds)} idle the prompt cache has expired anyway"


def api_cause(reached: int, settings: Settings) -> str:
    amount = f"{reached:,} tool uses" if settings.editing.trigger_unit == "tool_uses" else f"~{reached:,} tokens"
    return f"{amount} is past the API's trigger ({settings.editing.trigger:,})"


SEEN_CAUSE, TURN_CAUSE = "The agent has read a large output", "A new turn has begun"


def cleared(call: int, cause: str, selector: Selector, result: Result) -> Event:
    count = sum(entry.item.kind is Kind.TOOL_RESULT for entry in result.replaced)
    what = plural(count, "result") if count else plural(len(result.removed), "thinking block")
    thinking = f" (~{short(result.thinking)} of them later thinking)" if result.thinking else ""
    text = (
        f"{cause}, so the rule “{selector}” {'archives' if result.archived else 'clears'} {what} "
        f"and frees ~{result.freed:,} tokens{thinking}."
    )
    return Event(EventKind.MICRO, call, result.before, result.after, text)


def folded(call: int, cause: str, result: Result) -> Event:
    calls = sum(entry.item.kind is Kind.TOOL_USE for entry in result.folded)
    text = (
        f"{cause}, so a deep micro-compact folds {plural(calls, 'old call')} to a line each and frees "
        f"~{result.freed:,} tokens. Every word of yours and of the replies stays."
    )
    return Event(EventKind.MICRO, call, result.before, result.after, text)


def summarised(
    call: int,
    policy: Policy,
    thresholds: Thresholds,
    result: Result,
    size: int,
    basis: str,
    rules: int,
    asked: bool,
) -> Event:
    """`rules` counts those carried over by code."""
    at = policy.rules.compact_at
    cause = (
        "The agent called `compact`"
        if asked
        else f"~{result.before:,} tokens is past {_named(at, level(at, thresholds))}"
    )
    summary = f"the recorded summary (~{size:,})" if basis == "recorded" else f"a summary (assumed: {size:,})"
    where = "word for word" if policy.rules.keep_user_words else "in memory"
    carried = f", with your {plural(rules, 'rule')} kept {where}" if rules else ""
    items = plural(len(result.removed), "item")
    text = f"{cause}, so {summary} replaces {items}{carried}, leaving ~{result.after:,}."
    kind = EventKind.AGENT if asked else EventKind.AUTO
    return Event(kind, call, result.before, result.after, text, size, basis)


def restored(call: int, before: int, after: int, found: Sequence[Restored]) -> Event:
    files = sum(one.kind == "file" for one in found)
    parts = [plural(files, "recent file")] * bool(files) + [plural(len(found) - files, "skill")] * (files < len(found))
    what = " and ".join(parts) or "files, reminders and the newest messages, as recorded"
    text = f"So that work can go on, ~{after - before:,} tokens are put back: {what}."
    return Event(EventKind.RESTORE, call, before, after, text)


def failed(call: int, tokens: int, failures: int, limit: int) -> Event:
    text = f"The summariser failed (injected, {failures} of {limit}), so the context stays at ~{tokens:,}."
    return Event(EventKind.FAILED, call, tokens, tokens, text)


def breaker_opened(call: int, tokens: int, limit: int) -> Event:
    text = f"After {plural(limit, 'failure')} in a row the circuit breaker opens and stops automatic summaries."
    return Event(EventKind.BREAKER, call, tokens, tokens, text)


def describe(policy: Policy, thresholds: Thresholds, settings: Settings) -> str:
    """What a policy does, in one sentence."""
    rules = policy.rules
    parts = _clearings(policy, thresholds)
    if rules.api_editing:
        editing = settings.editing
        trigger = f"{short(editing.trigger)} {editing.trigger_unit.replace('_', ' ')}"
        parts.append(f"has the API clear old thinking, and all but {editing.keep:,} results above {trigger}")
    if threshold := policy.threshold(thresholds):
        kept = ", keeping your words" if rules.keep_user_words else ", with your rules in memory" * rules.memory
        parts.append(f"summarises at {short(threshold)}{kept}")
    text = "; ".join(parts) or "never clears or summarises anything"
    return f"{text[0].upper()}{text[1:]}."


def _clearings(policy: Policy, thresholds: Thresholds) -> list[str]:
    rules, parts = policy.rules, []
    verb = "archives" if rules.archive else "clears"
    when = f" above {short(level(rules.clear_above, thresholds))}" if rules.clear_above else ""
    when += f" once they pass {short(rules.clear_above_results)}" if rules.clear_above_results else ""
    if rules.deep:
        return [f"folds old calls to a line each{when}"]
    if rules.result_budget:
        parts.append(f"{verb} {Selector(Rule.OVERSIZED, rules.result_budget)}")
    parts += [f"{verb} {selector}{when}" for selector in policy.routine()]
    if rules.idle_minutes:
        parts.append(f"{verb} old results after {rules.idle_minutes:,} idle minutes")
    return parts
