"""The strategies that ctxvet knows."""

from .api_editing import ApiEditing
from .checkpoint import Checkpointing
from .clear import Clear
from .fold import Fold
from .strategy import Context, Proposal, Selector, Strategy

FOLD, CLEAR, CHECKPOINT, API_EDITING = Fold(), Clear(), Checkpointing(), ApiEditing()

# A person is offered these, in this order. The API's own editing is only previewed.
OFFERED: tuple[Strategy, ...] = (FOLD, CLEAR, CHECKPOINT)
STRATEGIES = {strategy.key: strategy for strategy in (*OFFERED, API_EDITING)}
RULES = {rule.key: rule for strategy in STRATEGIES.values() for rule in strategy.rules}


def strategy_of(selector: Selector) -> Strategy:
    return next(strategy for strategy in STRATEGIES.values() if selector.rule in strategy.rules)


def propose(context: Context, selector: Selector) -> Proposal:
    return strategy_of(selector).propose(context, selector)
