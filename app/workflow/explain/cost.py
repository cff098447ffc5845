"""Where a session's money went: by source, prompt and subagent, and by read, write and output."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, field

from ctxvet.ledger.attribution import account, apportion
from ctxvet.ledger.cache import MissKind, misses
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.ledger.spending import Spend, Turn, layers_by_call, sent_calls, spend_by_entry, spend_by_source, turns
from ctxvet.session.context import Call, History, Session
from ctxvet.session.items import Item, Layer
from ctxvet.store.prices import cost_of, prices_of
from ctxvet.transcripts.transcript import Progress
from ctxvet.workflow.index.growth import ContextStudy, EndedContexts, is_long, keep, recalled, resumed_history
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

REWOUND = Source(Layer.UNEXPLAINED, SourceKind.OTHER, "rewound_calls")


class PromptCost(Struct):
    """What one prompt set off, until the next."""

    prompt: Item | None  # None for work from before the first prompt that the session holds
    reply: Item | None = None  # the last
    tools: dict[str, int] = {}  # how often each was called
    call: int = 0  # the number of its first call; 0 if none has followed
    calls: int = 0
    tokens: int = 0  # that it added to the context
    spend: Spend = field(default_factory=Spend)  # its subagents included


class SubagentCost(Struct, frozen=True):
    """The calls that one subagent made in its own context."""

    title: str
    tool_use_id: str
    calls: int
    spend: Spend

    @property
    def source(self) -> Source:
        return subagent_source(self.title)


class MissCost(Struct, frozen=True):
    """A cache miss, and what it cost beyond a hit."""

    call: int
    tokens: int
    cause: str
    recorded: bool  # the API gave the cause; else it is the likely one
    cost: float | None
    kind: MissKind


class ContextCost(Struct, frozen=True):
    """One context's share. Once a compaction has ended the context, this no longer changes."""

    sources: list[tuple[Source, Spend]]
    turns: list[Turn]
    layers: dict[str, tuple[int, ...]]  # by call id, in the order of `Layer`


class SessionCost(Struct, frozen=True):
    """Calls are numbered from 1 over the whole history. Dollars are list prices."""

    history: History
    total: Spend  # the sources sum to this, subagents included
    call_costs: list[float | None]  # None for a model without a list price
    call_layers: list[dict[Layer, int]]  # empty for a call that was rewound
    sources: dict[Source, Spend]  # the dearest first
    prompts: list[PromptCost]
    subagents: list[SubagentCost]
    misses: list[MissCost]
    unpriced_calls: int

    @property
    def lacks_output(self) -> bool:
        """Some clients record only the output count from the start of a reply, so the true cost is higher."""
        return not all(call.final for call in self.history.calls)

    def carried_tokens(self) -> dict[Source, int]:
        """Whole numbers, which sum to the input of all calls."""
        weights = [round(spend.carried_tokens * 1000) for spend in self.sources.values()]
        return dict(zip(self.sources, apportion(round(self.total.carried_tokens), weights), strict=True))


class CostMeter:
    """Prices one session. Asked again, in this run or a later one, it goes over the live context alone."""

    def __init__(self, opened: OpenSession) -> None:
        self._opened = opened
        self._ended = EndedContexts(opened, ContextStudy("context costs", ContextCost, _cost_of_ended))
        self._has_measured = False

    def measure(self, progress: Progress | None = None) -> SessionCost:
        opened = self._opened
        with opened.lock:
            live, end = opened.snapshot.ledger, opened.transcript.end
        if self._has_measured or live.session.partial or not is_long(opened):
            return self._with(live, opened.history(progress))
        self._has_measured = True
        stamp = f"{opened.agent.stamp(opened.ref)!a} {end}"
        cost: SessionCost | None = recalled(opened, "cost", SessionCost, stamp)
        if cost is None:
            cost = self._with(live, resumed_history(opened, progress))
            keep(opened, "cost", cost, stamp)
            _forget_deleted(opened.workspace)
        return cost

    def _with(self, live: Ledger, history: History) -> SessionCost:
        prices = {call.id: spend_of(call) for call in history.calls}
        contexts = [*self._ended.leading_to(live.session, history, prices), context_cost(live, prices)]
        return session_cost(history, contexts, prices)


def _forget_deleted(workspace: Workspace) -> None:
    from ctxvet.workflow.index.gather import forget_deleted
    from ctxvet.workflow.sessions.lookup import discover

    forget_deleted(workspace, discover(workspace))


def _cost_of_ended(opened: OpenSession, context: Session, prices: Mapping[str, Spend]) -> ContextCost:
    return context_cost(account(context), prices)


def subagent_source(title: str) -> Source:
    return Source(Layer.TOOL_RESULTS, SourceKind.SUBAGENT, title)


def spend_of(call: Call) -> Spend:
    """No dollars for a model without a list price."""
    if (cost := cost_of(call)) is None:
        return Spend(carried_tokens=call.input)
    return Spend(cost.cache_read, cost.uncached + cost.cache_write, cost.output + cost.web_searches, call.input)


def context_cost(ledger: Ledger, prices: Mapping[str, Spend]) -> ContextCost:
    sent = [one for one in sent_calls(ledger) if one.call.id in prices and ledger.total]
    spends = spend_by_entry(ledger.entries, sent, prices)
    layers = zip((one.call.id for one in sent), layers_by_call(ledger.entries, sent), strict=True)
    return ContextCost(list(spend_by_source(ledger, spends).items()), turns(ledger.entries, sent), dict(layers))


def session_cost(history: History, contexts: Sequence[ContextCost], prices: Mapping[str, Spend]) -> SessionCost:
    """`contexts` are oldest first."""
    layers = {id: sizes for context in contexts for id, sizes in context.layers.items()}
    subagents = _subagents(history)
    sources = _sources(contexts, subagents, (price for id, price in prices.items() if id not in layers))
    costs = [prices[call.id].cost if prices_of(call) else None for call in history.calls]
    return SessionCost(
        history,
        _sum(sources.values()),
        costs,
        [_by_layer(layers.get(call.id, ())) for call in history.calls],
        sources,
        _prompts(history, contexts, prices, subagents),
        subagents,
        miss_costs(history),
        costs.count(None) + sum(not prices_of(call) for one in history.subagents for call in one.calls),
    )


def miss_costs(history: History) -> list[MissCost]:
    calls = history.calls
    found = misses(calls, {before for before, _ in history.compactions})
    return [
        MissCost(index + 1, miss.tokens, miss.cause, miss.recorded, _extra_cost(calls[index], miss.tokens), miss.kind)
        for index, miss in found.items()
    ]


def _extra_cost(call: Call, missed: int) -> float | None:
    if not (prices := prices_of(call)):
        return None
    cost = prices.itemized(call)
    share = min(missed / max(call.input - call.cache_read, 1), 1)
    return max((cost.uncached + cost.cache_write) * share - missed * prices.at(call.input).cache_read / 1e6, 0)


def _subagents(history: History) -> list[SubagentCost]:
    return [
        SubagentCost(one.title or one.id, one.tool_use_id, len(one.calls), _sum(map(spend_of, one.calls)))
        for one in history.subagents
        if one.calls
    ]


def _sources(
    contexts: Sequence[ContextCost], subagents: Sequence[SubagentCost], rewound: Iterable[Spend]
) -> dict[Source, Spend]:
    sources: dict[Source, Spend] = defaultdict(Spend)
    for context in contexts:
        for source, spend in context.sources:
            sources[source].add(spend)
    for subagent in subagents:
        sources[subagent.source].add(subagent.spend)
    for spend in rewound:
        sources[REWOUND].add(spend)
    used = [(source, spend) for source, spend in sources.items() if spend.cost or spend.carried_tokens]
    return dict(sorted(used, key=lambda pair: (-pair[1].cost, -pair[1].carried_tokens)))


def _prompts(
    history: History, contexts: Sequence[ContextCost], prices: Mapping[str, Spend], subagents: Sequence[SubagentCost]
) -> list[PromptCost]:
    numbers = {call.id: number for number, call in enumerate(history.calls, 1)}
    unclaimed = {subagent.tool_use_id: subagent.spend for subagent in subagents}
    prompts = [PromptCost(None)]
    for turn, is_new in _turns_once(contexts):
        if is_new:
            prompts.append(PromptCost(turn.prompt))
        prompt = prompts[-1]
        prompt.call = prompt.call or next((numbers[id] for id in turn.calls), 0)
        prompt.reply = turn.reply or prompt.reply
        prompt.tools = dict(Counter(prompt.tools) + Counter(turn.tools))
        prompt.calls += len(turn.calls)
        prompt.tokens += turn.tokens
        prompt.spend.add(_sum(prices[id] for id in turn.calls))
        prompt.spend.add(_sum(unclaimed.pop(id) for id in turn.subagents if id in unclaimed))
    return prompts if prompts[0].calls else prompts[1:]


def _turns_once(contexts: Sequence[ContextCost]) -> Iterator[tuple[Turn, bool]]:
    """Each with whether a new prompt opens it. A compaction may keep old prompts ahead of its first call."""
    earlier: set[int] = set()
    for context in contexts:
        has_begun = False
        for turn in context.turns:
            is_kept = not has_begun and turn.prompt is not None and turn.prompt.checksum in earlier
            has_begun = has_begun or bool(turn.calls)
            if has_begun or not is_kept:
                yield turn, bool(turn.prompt) and not is_kept
        earlier.update(turn.prompt.checksum for turn in context.turns if turn.prompt)


def _by_layer(sizes: Sequence[int]) -> dict[Layer, int]:
    return {layer: tokens for layer, tokens in zip(Layer, sizes, strict=False) if tokens}


def _sum(spends: Iterable[Spend]) -> Spend:
    total = Spend()
    for spend in spends:
        total.add(spend)
    return total
