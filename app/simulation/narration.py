"""One plain sentence for each thing that happens in a replay, with the session's own numbers."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from ctxvet.checkpoint.restore import Restored
from ctxvet.compaction.apply import Result
from ctxvet.compaction.breaker import Breaker
from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.compaction.timing import Timing
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.items import Kind
from ctxvet.settings import EditingSettings, Settings
from ctxvet.text import duration, plural, short

from .policies import PAYS, Policy, level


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


class ReplayEvent(Struct, frozen=True, omit_defaults=True):
    """Something that happened in a replay, with the sentence that explains it."""

    kind: EventKind
    call: int  # how many calls came before it
    before_tokens: int
    after_tokens: int
    text: str
    summary_tokens: int = 0
    summary_basis: str = ""  # "assumed" or "recorded"


_MEANING = {
    "soft": "time to make room, whatever it costs",
    "warning": "the client starts to warn",
    "error": "the client's warning turns into an error",
    "auto_compact": "the client would compact here",
    "blocking": "a real session stops here, so the rest of this curve is hypothetical",
}


SEEN_CAUSE = "The agent has read a large output"
TURN_CAUSE = "A new turn has begun"
ASKED_CAUSE = "The agent called `compact`"
RECORDED_CAUSE = "The session was compacted here"


def crossed(call: int, tokens: int, name: str, line: int) -> ReplayEvent:
    kind = EventKind.BLOCKED if name == "blocking" else EventKind.LINE
    return ReplayEvent(kind, call, tokens, tokens, f"{line_cause(tokens, name, line)}: {_MEANING[name]}.")


def line_cause(tokens: int, at: str | int, line: int) -> str:
    name = "threshold" if isinstance(at, int) else f"{at.replace(PAYS, 'auto_compact').replace('_', '-')} line"
    return f"~{tokens:,} tokens is past the {name} ({line:,})"


def routine_cause(policy: Policy, thresholds: Thresholds, tokens: int, results: int) -> str:
    rules = policy.rules
    if rules.clear_above_results:
        return f"Live results (~{results:,}) are over their budget ({rules.clear_above_results:,})"
    if rules.clear_above:
        return line_cause(tokens, rules.clear_above, level(rules.clear_above, thresholds))
    return "Another round has passed"


def paying_cause(tokens: int, verdict: Timing) -> str:
    return f"At ~{tokens:,} tokens a fold pays for itself in {plural(verdict.payback_calls or 0, 'call')}"


def in_place_of_a_fold(tokens: int) -> str:
    return f"At ~{tokens:,} tokens a fold would pay"


def idle_cause(seconds: float) -> str:
    return f"After {duration(seconds)} idle the prompt cache has expired anyway"


def api_cause(reached: int, editing: EditingSettings) -> str:
    amount = f"{reached:,} tool uses" if editing.trigger_unit == "tool_uses" else f"~{reached:,} tokens"
    return f"{amount} is past the API's trigger ({editing.trigger:,})"


def cleared(call: int, cause: str, selector: Selector, result: Result) -> ReplayEvent:
    count = sum(entry.item.kind is Kind.TOOL_RESULT for entry in result.replaced)
    what = plural(count, "result") if count else plural(len(result.removed), "thinking block")
    thinking = f" (~{short(result.thinking)} of them later thinking)" if result.thinking else ""
    text = (
        f"{cause}, so the rule “{selector}” {'archives' if result.archived else 'clears'} {what} "
        f"and frees ~{result.freed:,} tokens{thinking}."
    )
    return ReplayEvent(EventKind.MICRO, call, result.before, result.after, text)


def folded(call: int, cause: str, result: Result) -> ReplayEvent:
    calls = sum(entry.item.kind is Kind.TOOL_USE for entry in result.folded)
    text = (
        f"{cause}. Folding {plural(calls, 'old call')} to a line each frees ~{result.freed:,} tokens, "
        "and every word of yours and of the replies stays."
    )
    return ReplayEvent(EventKind.MICRO, call, result.before, result.after, text)


def rules_kept(count: int, policy: Policy) -> str:
    where = "word for word" if policy.rules.keep_user_words else "in memory"
    return f", with your {plural(count, 'rule')} kept {where}" if count else ""


def summarised(
    call: int, kind: EventKind, cause: str, result: Result, size: int, recorded: bool, kept: str
) -> ReplayEvent:
    summary = f"the recorded summary (~{size:,})" if recorded else f"a summary (assumed: {size:,})"
    text = f"{cause}, so {summary} replaces {plural(len(result.removed), 'item')}{kept}, leaving ~{result.after:,}."
    return ReplayEvent(kind, call, result.before, result.after, text, size, "recorded" if recorded else "assumed")


def restored(call: int, before: int, after: int, found: Sequence[Restored]) -> ReplayEvent:
    counts = Counter("recent file" if one.kind == "file" else "skill" for one in found)
    what = " and ".join(plural(count, name) for name, count in sorted(counts.items()))
    what = what or "files, reminders and the newest messages, as recorded"
    text = f"So that work can go on, ~{after - before:,} tokens are put back: {what}."
    return ReplayEvent(EventKind.RESTORE, call, before, after, text)


def failed(call: int, tokens: int, breaker: Breaker) -> ReplayEvent:
    count = f"{breaker.failures} of {breaker.limit}"
    text = f"The summariser failed (injected, {count}), so the context stays at ~{tokens:,}."
    return ReplayEvent(EventKind.FAILED, call, tokens, tokens, text)


def breaker_opened(call: int, tokens: int, breaker: Breaker) -> ReplayEvent:
    failures = plural(breaker.limit, "failure")
    text = f"After {failures} in a row the circuit breaker opens and stops automatic summaries."
    return ReplayEvent(EventKind.BREAKER, call, tokens, tokens, text)


def describe(policy: Policy, thresholds: Thresholds, settings: Settings) -> str:
    """What a policy does, in one sentence."""
    rules = policy.rules
    parts = _clearings(policy, thresholds)
    if rules.api_editing:
        editing = settings.editing
        trigger = f"{short(editing.trigger)} {editing.trigger_unit.replace('_', ' ')}"
        parts.append(f"has the API clear old thinking, and all but {editing.keep:,} results above {trigger}")
    if rules.compact_at == PAYS:
        parts.append("writes a checkpoint wherever a fold would pay")
    elif threshold := policy.threshold(thresholds):
        parts.append(f"summarises at {short(threshold)}")
    if rules.keep_user_words:
        parts.append("keeps your words")
    elif rules.memory:
        parts.append("keeps your rules in memory")
    text = "; ".join(parts) or "never clears or summarises anything"
    return f"{text[0].upper()}{text[1:]}."


def _clearings(policy: Policy, thresholds: Thresholds) -> list[str]:
    rules, parts = policy.rules, []
    verb = "archives" if rules.archive else "clears"
    when = f" above {short(level(rules.clear_above, thresholds))}" if rules.clear_above else ""
    if rules.deep and rules.clear_above == PAYS:
        return ["folds when it pays"]
    when += f" once they pass {short(rules.clear_above_results)}" if rules.clear_above_results else ""
    if rules.deep:
        return [f"folds old calls to a line each{when}"]
    if rules.result_budget:
        parts.append(f"{verb} {Selector(clear.OVERSIZED, rules.result_budget)}")
    parts += [f"{verb} {selector}{when}" for selector in policy.routine()]
    if rules.idle_minutes:
        parts.append(f"{verb} old results after {rules.idle_minutes:,} idle minutes")
    return parts
