"""Where a session's money went: by source, prompt and subagent, and by read, write and output."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.ledger.attribution import account
from ctxvet.ledger.cache import Miss, MissKind, misses
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.expenses import Account, Example, Expense, Expenses, bookings_in, summed
from ctxvet.ledger.sources import IDENTIFIER, Source, SourceKind
from ctxvet.ledger.spending import Spend, Turn, layers_by_call, sent_calls, spend_by_entry, spend_by_source, turns
from ctxvet.session.context import Call, History, Session
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.store.prices import cost_of, prices_of
from ctxvet.transcripts.transcript import Progress
from ctxvet.workflow.index.gather import forget_deleted
from ctxvet.workflow.index.growth import ContextAnalysis, EndedContexts, cached, put_cached, resumed_history
from ctxvet.workflow.sessions.lookup import discover
from ctxvet.workflow.sessions.open_session import OpenSession

from .causes import context_bookings

Bill = Mapping[str, Spend]  # what each call that counts cost, by its id

_WORTH_KEEPING_BYTES = 2**20
REWOUND = Source(Layer.UNEXPLAINED, SourceKind.OTHER, "rewound_calls")


class PromptCost(Struct):
    """What one prompt set off, until the next."""

    prompt: Item | None  # None for work from before the first prompt that the session holds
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
        return Source(Layer.TOOL_RESULTS, SourceKind.SUBAGENT, self.title)


class MissCost(Miss, frozen=True):
    """A cache miss, and what it cost beyond a hit."""

    call: int = 0
    cost: float | None = None
    after: str = ""  # the tool that the call before it used


class ContextCost(Struct, frozen=True):
    """One context's share. Once a compaction has ended the context, this no longer changes."""

    sources: list[tuple[Source, Spend]]
    turns: list[Turn]
    layers: dict[str, tuple[int, ...]]  # by call id, in the order of `Layer`
    expenses: Expenses
    tools_before_misses: dict[str, str]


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
    expenses: Expenses

    @property
    def lacks_output(self) -> bool:
        """Some clients record only the output count from the start of a reply, so the true cost is higher."""
        return not all(call.final for call in self.history.calls)


class CostMeter:
    """Prices one session. Asked again, in this run or a later one, it goes over the live context alone."""

    def __init__(self, opened: OpenSession) -> None:
        self._opened = opened
        self._ended = EndedContexts(opened, ContextAnalysis("context costs", ContextCost, _cost_of_ended))
        self._has_measured = False

    def measure(self, progress: Progress | None = None) -> SessionCost:
        opened = self._opened
        with opened.lock:
            live, end = opened.snapshot.ledger, opened.transcript.end
        is_worth_keeping = opened.transcript.size >= _WORTH_KEEPING_BYTES and opened.transcript.fixed_end is None
        if self._has_measured or live.session.partial or not is_worth_keeping:
            return self._with(live, opened.history(progress))
        self._has_measured = True
        stamp = f"{opened.agent.stamp(opened.ref)!a} {end}"
        cost: SessionCost | None = cached(opened, "cost", SessionCost, stamp)
        if cost is None:
            cost = self._with(live, resumed_history(opened, progress))
            put_cached(opened, "cost", cost, stamp)
            forget_deleted(opened.workspace, discover(opened.workspace))
        return cost

    def _with(self, live: Ledger, history: History) -> SessionCost:
        bill = {call.id: spend_of(call) for call in history.calls}
        ended = self._ended.leading_to(live.session, history, bill)
        return _session_cost(history, [*ended, context_cost(self._opened, live, bill)], bill)


def live_cost(opened: OpenSession) -> SessionCost:
    """Returns the cost since the last compaction, for which nothing more is read. Calls are numbered from there."""
    live = opened.snapshot.ledger
    bill = {call.id: spend_of(call) for call in live.session.calls}
    return _session_cost(History(live.session.calls), [context_cost(opened, live, bill)], bill)


def _cost_of_ended(opened: OpenSession, context: Session, bill: Bill) -> ContextCost:
    return context_cost(opened, account(context), bill)


def spend_of(call: Call) -> Spend:
    """A call to a model without a price has no dollars."""
    if (cost := cost_of(call)) is None:
        return Spend(carried_tokens=call.input)
    return Spend(cost.cache_read, cost.uncached + cost.cache_write, cost.output, call.input)


def context_cost(opened: OpenSession, ledger: Ledger, bill: Bill) -> ContextCost:
    sent = [one for one in sent_calls(ledger) if one.call.id in bill and ledger.total]
    spends = spend_by_entry(ledger.entries, sent, bill)
    layers = zip((one.call.id for one in sent), layers_by_call(ledger.entries, sent), strict=True)
    return ContextCost(
        sources=list(spend_by_source(ledger, spends).items()),
        turns=turns(ledger.entries, sent),
        layers=dict(layers),
        expenses=summed(context_bookings(opened, ledger, sent, spends)),
        tools_before_misses=tools_before_misses(ledger.session),
    )


def _session_cost(history: History, contexts: Sequence[ContextCost], bill: Bill) -> SessionCost:
    """`contexts` are oldest first."""
    layers = {id: sizes for context in contexts for id, sizes in context.layers.items()}
    subagents = subagent_costs(history)
    sources = source_costs(contexts, subagents, bill)
    costs = [bill[call.id].cost if prices_of(call) else None for call in history.calls]
    missed = miss_costs(history, *(context.tools_before_misses for context in contexts))
    return SessionCost(
        history=history,
        total=_sum(sources.values()),
        call_costs=costs,
        call_layers=[_by_layer(layers.get(call.id, ())) for call in history.calls],
        sources=sources,
        prompts=_prompts(history, contexts, bill, subagents),
        subagents=subagents,
        misses=missed,
        unpriced_calls=sum(not prices_of(call) for call in history.every_call),
        expenses=session_expenses(history, contexts, missed),
    )


def session_expenses(history: History, contexts: Iterable[ContextCost], missed: Iterable[MissCost]) -> Expenses:
    """Sums the expenses of all contexts and of the cache misses. Their examples name calls by number."""
    bookings = [
        (kind, name, numbered(expense, history))
        for context in contexts
        for kind, name, expense in bookings_in(context.expenses)
    ]
    for miss in missed:
        expense = Expense(miss.cost or 0, miss.tokens, 1, miss.tokens, Example(miss.tokens, miss.call))
        bookings.append((Account.MISS, miss.kind, expense))
        if miss.after:
            bookings.append((Account.MISS_AFTER, f"{miss.kind} {miss.after}", expense))
        elif miss.kind is MissKind.EXPIRED:
            bookings.append((Account.PAUSE, "", expense))
    expenses = summed(bookings)
    if Account.LONG_CONTEXT in expenses and expenses[Account.LONG_CONTEXT][""].cost <= 0:
        del expenses[Account.LONG_CONTEXT]  # The session ended before its folds would have paid back.
    return expenses


def numbered(expense: Expense, history: History) -> Expense:
    """Returns it with the number of its example's call in place of a position."""
    call = min(history.call_at(expense.example.call), len(history.calls))
    return replace(expense, example=replace(expense.example, call=call))


def tools_before_misses(context: Session) -> dict[str, str]:
    """Returns, by the id of each call that missed the cache, the tool just before it with no prompt between."""
    calls = context.calls
    tools, reply = {}, ""
    for item in context.items:
        reply = item.reply or reply
        if item.kind is Kind.TOOL_USE or (item.kind is Kind.USER and item.typed):
            tools[reply] = item.tool.name  # A prompt has none.
    before = {calls[index].id: tools.get(calls[index - 1].id, "") for index in misses(calls)}
    return {id: tool for id, tool in before.items() if IDENTIFIER.fullmatch(tool)}


def miss_costs(history: History, *tools_before: dict[str, str]) -> list[MissCost]:
    """`tools_before` are what `tools_before_misses` gives for any of the history's contexts."""
    tools = {id: tool for context in tools_before for id, tool in context.items()}
    found = []
    for index, miss in misses(history.calls, {before for before, _ in history.compactions}).items():
        call = history.calls[index]
        tool = "" if miss.kind is MissKind.COMPACTION else tools.get(call.id, "")
        cause = f"{miss.cause}, right after a call of {tool}" if tool else miss.cause
        cost = _extra_cost(call, miss.tokens)
        found.append(MissCost(miss.tokens, cause, miss.recorded, miss.kind, index + 1, cost, tool))
    return found


def _extra_cost(call: Call, missed: int) -> float | None:
    if not (prices := prices_of(call)):
        return None
    cost = prices.itemized(call)
    share = min(missed / max(call.input - call.cache_read, 1), 1)
    return max((cost.uncached + cost.cache_write) * share - missed * prices.at(call.input).cache_read / 1e6, 0)


def subagent_costs(history: History) -> list[SubagentCost]:
    return [
        SubagentCost(one.title or one.id, one.tool_use_id, len(one.calls), _sum(map(spend_of, one.calls)))
        for one in history.subagents
        if one.calls
    ]


def source_costs(contexts: Sequence[ContextCost], subagents: Sequence[SubagentCost], bill: Bill) -> dict[Source, Spend]:
    """Returns the sources, the dearest first. They sum to the bill and the subagents."""
    held = {id for context in contexts for id in context.layers}
    sources: dict[Source, Spend] = defaultdict(Spend)
    for context in contexts:
        for source, spend in context.sources:
            sources[source].add(spend)
    for subagent in subagents:
        sources[subagent.source].add(subagent.spend)
    sources[REWOUND].add(_sum(spend for id, spend in bill.items() if id not in held))
    used = [(source, spend) for source, spend in sources.items() if spend.cost or spend.carried_tokens]
    return dict(sorted(used, key=lambda pair: (-pair[1].cost, -pair[1].carried_tokens)))


def _prompts(
    history: History, contexts: Sequence[ContextCost], bill: Bill, subagents: Sequence[SubagentCost]
) -> list[PromptCost]:
    numbers = {call.id: number for number, call in enumerate(history.calls, 1)}
    unclaimed = {subagent.tool_use_id: subagent.spend for subagent in subagents}
    prompts = [PromptCost(None)]
    for turn, is_new in _turns_once(contexts):
        if is_new:
            prompts.append(PromptCost(turn.prompt))
        prompt = prompts[-1]
        calls = [id for id in turn.calls if id in numbers]  # The file may have been cut short meanwhile.
        prompt.call = prompt.call or next((numbers[id] for id in calls), 0)
        prompt.calls += len(calls)
        prompt.tokens += turn.tokens
        prompt.spend.add(_sum(bill[id] for id in calls))
        prompt.spend.add(_sum(unclaimed.pop(id) for id in turn.subagents if id in unclaimed))
    return prompts if prompts[0].calls else prompts[1:]


def _turns_once(contexts: Sequence[ContextCost]) -> Iterator[tuple[Turn, bool]]:
    """Yields each turn with whether a new prompt opens it. A compaction may keep old prompts."""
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
