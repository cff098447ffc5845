"""What folding when it pays would have saved in one context. It is the replay that `simulate` shows."""

from msgspec.structs import replace

from ctxvet.compaction import timing
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import History
from ctxvet.session.items import ReadBody
from ctxvet.settings import PolicySettings, Settings
from ctxvet.simulation.context import Setup
from ctxvet.simulation.policies import GATE, Policy
from ctxvet.simulation.recording import record
from ctxvet.simulation.reliance import Reliance
from ctxvet.simulation.replay import Run, simulate
from ctxvet.store.prices import cost_of, prices_of

_AS_IT_RAN = Policy("none", PolicySettings(compact_at="never"))
_FOLDING = Policy(GATE, replace(_AS_IT_RAN.rules, deep=True, clear_above="pays"))


def could_save(ledger: Ledger, thresholds: Thresholds, settings: Settings, read: ReadBody) -> dict[str, float]:
    """Returns estimated dollars by call id. A call that follows a fold pays for it, so its figure is negative."""
    session = ledger.session
    if not session.calls or not timing.could_pay(ledger, thresholds, prices_of(session.calls[-1])):
        return {}
    setup = Setup(
        recording=record([ledger], History(session.calls)),
        thresholds=thresholds,
        settings=settings,
        session=session,
        read=read,
        prices_of=prices_of,
        reliance=Reliance(session.items, read),
    )
    folded = simulate(setup, _FOLDING)
    if folded.frames[0].epoch is folded.frames[-1].epoch:
        return {}
    # Both sides are replays, so that what a file does not record counts alike in each.
    before, after = _costs(simulate(setup, _AS_IT_RAN)), _costs(folded)
    return {id: before[id] - after[id] for id in before}


def _costs(run: Run) -> dict[str, float]:
    costs = {}
    for frame, call in zip(run.frames, run.calls, strict=False):
        priced = filter(None, map(cost_of, (call, *frame.extra_calls)))
        costs[call.id] = sum(cost.total for cost in priced)
    return costs
