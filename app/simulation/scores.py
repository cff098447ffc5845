"""What a replay comes to: sizes, cost, and what the policy lost."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from ctxvet.checkpoint.checks import Kept
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.session.context import Call

from .narration import EventKind
from .replay import Run
from .verdicts import Verdicts


class RulesKept(Struct, frozen=True):
    """The person's rules at the end of a replay."""

    verbatim: int = 0
    lost: int = 0  # not there word for word; a summary may say it in other words
    not_measured: int = 0  # left to a summary that no model wrote
    by_summary: int = 0  # of the first two, those judged by a recorded or requested summary

    @property
    def total(self) -> int:
        return self.verbatim + self.lost + self.not_measured


class Score(Struct, frozen=True, kw_only=True):
    """A row of the comparison."""

    policy: str
    measured: bool = False  # true only for what was recorded
    calls: int
    peak_tokens: int
    input_tokens: int
    cache_read_tokens: int
    summaries: int
    micro_compactions: int = 0
    blocked: int = 0  # sessions that reached the blocking line
    cost_usd: float | None  # None where a model has no list price
    refetch_usd: float | None = 0  # the part of the cost that went on fetching things again
    rules: RulesKept | None = None
    needed_again: int | None = None
    recovery_rounds: int | None = None

    @property
    def mean_tokens(self) -> int:
        return self.input_tokens // max(self.calls, 1)

    @property
    def cache_hits(self) -> float:
        return self.cache_read_tokens / max(self.input_tokens, 1)


def usage_score(name: str, calls: Sequence[Call], summaries: int, cost: float | None) -> Score:
    return Score(
        policy=name,
        calls=len(calls),
        peak_tokens=max((call.input for call in calls), default=0),
        input_tokens=sum(call.input for call in calls),
        cache_read_tokens=sum(call.cache_read for call in calls),
        summaries=summaries,
        cost_usd=cost,
    )


def score(run: Run, cost: float | None, refetch: float | None, rules: RulesKept) -> Score:
    kinds = Counter(event.kind for event in run.events)
    return replace(
        usage_score(run.policy.name, run.calls, len(run.summary_calls), cost),
        micro_compactions=kinds[EventKind.MICRO],
        blocked=min(kinds[EventKind.BLOCKED], 1),
        refetch_usd=refetch,
        rules=rules,
        needed_again=len(run.needed),
        recovery_rounds=len({step for step, _ in run.needed}),
    )


def rules_kept(run: Run, rules: Sequence[Excerpt], verdicts: Verdicts) -> RulesKept:
    carried = set(run.carried_rules)
    left = [rule for rule in rules if rule.source in run.summarised and rule.text not in carried]
    fates = [verdicts.after(rule, len(run.summary_calls) - run.summarised[rule.source]) for rule in left]
    return _retention(len(rules) - len(left), fates)


def rules_kept_as_recorded(rules: Sequence[Excerpt], verdicts: Verdicts) -> RulesKept:
    fates = [verdicts.at_the_end(rule) for rule in rules if not verdicts.is_live(rule)]
    return _retention(len(rules) - len(fates), fates)


def _retention(untouched: int, fates: Sequence[Kept | None]) -> RulesKept:
    """`fates` are those of the rules that were left to a summary."""
    count = Counter(fates)
    verbatim = untouched + count[Kept.VERBATIM]
    judged = len(fates) - count[None]
    return RulesKept(verbatim, judged - count[Kept.VERBATIM], count[None], judged)


def totals(scores: Sequence[Score]) -> list[Score]:
    """Each policy over many sessions. The cost is that of the sessions that have one."""
    kinds = dict.fromkeys((one.policy, one.measured) for one in scores)
    return [_total([one for one in scores if (one.policy, one.measured) == kind]) for kind in kinds]


def _total(scores: Sequence[Score]) -> Score:
    summed = ("calls", "input_tokens", "cache_read_tokens", "summaries", "micro_compactions", "blocked")
    sums: dict[str, Any] = {}
    for name in (*summed, "cost_usd", "refetch_usd", "needed_again", "recovery_rounds"):
        known = [value for one in scores if (value := getattr(one, name)) is not None]
        sums[name] = sum(known) if known else None
    rules = [astuple(one.rules) for one in scores if one.rules]
    return replace(
        scores[0],
        peak_tokens=max(one.peak_tokens for one in scores),
        rules=RulesKept(*map(sum, zip(*rules, strict=True))) if rules else None,
        **sums,
    )
