"""The replay's fold, until it asks the registry itself."""

from collections.abc import Sequence, Set

from ctxvet.ledger.entries import Entry
from ctxvet.ledger.estimator import Family
from ctxvet.settings import Settings

from .plan import Plan
from .strategies.registry import FOLD
from .strategies.strategy import Context, Proposal


class Rule:
    DEEP = None


class Selector:
    @staticmethod
    def default(rule: None, settings: Settings) -> None:
        return None


def select(
    entries: Sequence[Entry], selector: None, settings: Settings, family: Family, base: Plan, protected: Set[str]
) -> Proposal:
    return FOLD.propose(Context(entries, settings, family, base, protected))
