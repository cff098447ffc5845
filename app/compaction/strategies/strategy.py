"""The interface that every way to make room stands behind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from enum import StrEnum
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.plan import Fate, Plan
from ctxvet.ledger.entries import Entry
from ctxvet.ledger.estimator import Family
from ctxvet.settings import Settings


class Context(Struct, frozen=True):
    """The entries to make room in, and all else that a strategy goes by."""

    entries: Sequence[Entry]
    settings: Settings
    family: Family
    base: Plan = Plan()  # holds the pins and the person's own choices, which win over any rule
    protected: Set[str] = frozenset()  # results that must stay, such as the latest failing test
    now: float = 0
    trigger: int = 167_000  # the size at which the client compacts, which a checkpoint's room follows
    fate: Fate = Fate.ARCHIVE  # of what is cleared

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.entries)


class Reason(StrEnum):
    """Why a strategy takes an item, or leaves it. `micro --json` prints these words, so programs depend on them."""

    SELECTED = "selected by the rule"
    STALE = "replaced by a later notice"
    CHOSEN = "your choice"
    RECENT = "too recent"
    WITHIN_BUDGET = "within the budget"
    NO_GAP = "no idle gap since"
    NOT_TRIGGERED = "the rule's trigger is not met"
    NOT_SELECTED = "not selected"
    INELIGIBLE = "tool not eligible"
    PINNED = "pinned"
    NO_SAVING = "no saving"
    CLEARED = "already cleared"
    FAILING_TEST = "the latest failing test"
    YOUR_WORDS = "holds your words"
    REPORT = "a subagent's report"
    IN_FORCE = "still in force"  # a running job, the plan, loaded tools, the latest to-do list


class Picks(Struct, frozen=True):
    """The entries that a rule picks, and why it spares the others."""

    picked: Sequence[Entry]
    spared: Reason = Reason.RECENT


class Rule(Struct, frozen=True):
    """One row of a strategy's table: a way to pick entries by one number."""

    key: str
    wording: str  # with a place for the number
    setting: Callable[[Settings], int]  # gives the default number
    pick: Callable[[Context, int], Picks]
    step: int = 1
    least: int = 0

    def default(self, settings: Settings) -> "Selector":
        return Selector(self, self.setting(settings))


class Selector(Struct, frozen=True):
    """A rule with its number."""

    rule: Rule
    number: int

    def adjusted(self, steps: int) -> "Selector":
        return Selector(self.rule, max(self.number + steps * self.rule.step, self.rule.least))

    def __str__(self) -> str:
        return self.rule.wording.format(self.number)


class Proposal(Struct, frozen=True):
    """A plan, and the reasons for it."""

    plan: Plan
    reasons: dict[str, Reason]  # for every tool result, and for any other item that the plan names


class Strategy(ABC):
    """One way to make room. Its methods are pure."""

    key: ClassVar[str]
    title: ClassVar[str]  # its one name on every screen and page
    meaning: ClassVar[str]
    rules: ClassVar[tuple[Rule, ...]] = ()  # the first is the default

    @abstractmethod
    def propose(self, context: Context, selector: Selector | None = None) -> Proposal:
        """Returns the plan of this rule, or of the default one."""

    def estimate(self, context: Context) -> int:
        """Returns the tokens that the default plan would leave. That is all of them where it frees nothing."""
        result = apply(context.entries, self.propose(context).plan, context.family)
        return min(result.after, result.before)

    def choose(self, context: Context, selector: Selector | None) -> Picks:
        selector = selector or self.rules[0].default(context.settings)
        return selector.rule.pick(context, selector.number)


def with_own_choices(base: Plan, fates: dict[str, Fate], reasons: dict[str, Reason]) -> Proposal:
    """Lays the person's pins and choices, which `base` holds, over what a rule decided."""
    fates = fates | base.fates | dict.fromkeys(base.pins, Fate.VERBATIM)
    reasons = reasons | dict.fromkeys(base.fates, Reason.CHOSEN) | dict.fromkeys(base.pins, Reason.PINNED)
    return Proposal(replace(base, fates=fates), reasons)
