"""One session's share of `ctxvet usage`: what each source cost there, and where to see it."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.lasting import pairs
from ctxvet.ledger.attribution import account
from ctxvet.ledger.cache import MissKind
from ctxvet.ledger.entries import Entry, Ledger
from ctxvet.ledger.sources import Source, shares_of, source_of
from ctxvet.ledger.spending import Spend, sent_calls, spend_by_entry
from ctxvet.session.context import Call, History, Session, moment
from ctxvet.session.items import Item, Kind
from ctxvet.store.prices import prices_of
from ctxvet.workflow.board.listing import title_of
from ctxvet.workflow.explain.cost import REWOUND, miss_costs, spend_of, subagent_source
from ctxvet.workflow.index.encoding import digest
from ctxvet.workflow.index.gather import Study
from ctxvet.workflow.index.growth import ContextStudy, EndedContexts, resumed_history
from ctxvet.workflow.recall.evidence import fetched_again
from ctxvet.workflow.recall.numbering import call_at
from ctxvet.workflow.sessions.open_session import OpenSession

from .used import used_servers, used_skills, with_subagents

FLOOD_TOKENS = 2000  # in one tool call or result


class Use(Struct, array_like=True, gc=False):
    """What something cost, and the largest instance of it."""

    cost: float = 0
    carried_tokens: float = 0
    count: int = 0
    tokens: int = 0  # the sizes of all instances
    largest: int = 0
    call: int = 0
    item: str = ""

    def add(self, other: "Use") -> None:
        self.cost += other.cost
        self.carried_tokens += other.carried_tokens
        self.count += other.count
        self.tokens += other.tokens
        if other.largest > self.largest:
            self.largest, self.call, self.item = other.largest, other.call, other.item


class LeftOut(Struct, frozen=True):
    """The calls of a session that do not count."""

    before: float = 0
    copies: tuple[int, ...] = ()  # another session holds them too


class Tally(Struct, frozen=True, kw_only=True):
    """Covers the calls that count. The sources sum to their cost."""

    id: str
    title: str
    cwd: str
    call_keys: bytes  # of every call, counted or not; see `keys`
    first_time: float  # 0 where the calls have no times
    last_time: float
    calls: int
    unpriced_calls: int
    subagent_calls: int
    lacks_output: bool
    sources: dict[str, Use]  # by `key_of`
    floods: dict[str, Use]  # of those, the large tool calls and results alone
    used_skills: set[str]
    used_servers: set[str]
    prefix: Use  # what stood ahead of the conversation in each context
    first_prefix: tuple[float, int] | None  # the time of the first call, and the tokens of that
    compactions: int
    fetched_again: Use
    misses: dict[MissKind, Use]

    @property
    def keys(self) -> Sequence[int]:
        return array("q", self.call_keys)


class _Context(Struct, frozen=True):
    """One context's share. Calls are given as positions, since only the whole history numbers them."""

    calls: list[str]
    sources: dict[str, Use]
    floods: dict[str, Use]
    used_skills: set[str]
    used_servers: set[str]
    prefix: Use
    fetches: list[tuple[Item, Use]]  # each answered tool call, and what it cost with its result


def key_of(source: Source) -> str:
    """Text, which is summed and stored several times as fast."""
    return f"{source.layer} {source.kind} {source.name}"


def read_tally(opened: OpenSession, left_out: LeftOut | None = None) -> Tally:
    live = account(opened.transcript.read())
    history = resumed_history(opened)
    every_call = list(chain(history.calls, *(subagent.calls for subagent in history.subagents)))
    keys = {call: _hashed_key(call) for call in every_call}
    times = {call: moment(call.time) for call in every_call}
    copies, before = (set(left_out.copies), left_out.before) if left_out else (set(), 0)
    counted = {call for call in every_call if keys[call] not in copies and not 0 < times[call] < before}
    prices = {call.id: spend_of(call) for call in history.calls if call in counted}
    study = ContextStudy("context usage" + " in part" * bool(left_out), _Context, _read_ended)
    ended = EndedContexts(opened, study, digest(left_out)).leading_to(live.session, history, prices)
    contexts = [*ended, _read_context(opened, live, prices, with_fetches=bool(ended))]
    first = next((context for context in contexts if context.calls), None)
    first_call = next((call for call in history.calls if first and call.id == first.calls[0]), None)
    return Tally(
        id=live.session.id,
        title=title_of(live.session),
        cwd=live.session.cwd,
        call_keys=array("q", keys.values()).tobytes(),
        first_time=min(filter(None, times.values()), default=0),
        last_time=max(times.values(), default=0),
        calls=len(counted),
        unpriced_calls=sum(not prices_of(call) for call in counted),
        subagent_calls=len(counted) - len(prices),
        lacks_output=not all(call.final for call in counted),
        sources=_sources(history, contexts, prices, counted),
        floods=_merged((context.floods for context in contexts), history),
        used_skills=set().union(*(context.used_skills for context in contexts)),
        used_servers=set().union(*(context.used_servers for context in contexts)),
        prefix=_numbered(_sum(context.prefix for context in contexts), history),
        first_prefix=(times[first_call], first.prefix.largest) if first and first_call else None,
        compactions=sum(calls > 0 and history.calls[calls - 1] in counted for calls, _ in history.compactions),
        fetched_again=_numbered(_sum(_fetched_again(contexts)), history),
        misses=_misses(history, counted),
    )


TALLY = Study("usage", Tally, read_tally)
PART_TALLY = Study("usage in part", Tally, read_tally)


def _hashed_key(call: Call) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(call.key).encode(), digest_size=8).digest(), signed=True)


def _read_ended(opened: OpenSession, context: Session, prices: Mapping[str, Spend]) -> _Context:
    return _read_context(opened, account(context), prices, with_fetches=True)


def _read_context(opened: OpenSession, ledger: Ledger, prices: Mapping[str, Spend], with_fetches: bool) -> _Context:
    sent = [one for one in sent_calls(ledger) if one.call.id in prices and ledger.total]
    spends = spend_by_entry(ledger.entries, sent, prices)
    sources: dict[Source, Use] = defaultdict(Use)
    floods: dict[str, Use] = defaultdict(Use)
    prefix, uses = Use(count=1, call=sent[0].call.end - 1 if sent else 0), {}
    for index, (entry, spend) in enumerate(zip(ledger.entries, spends, strict=True)):
        item = entry.item
        if not (entry.tokens and (spend.carried_tokens or spend.cost)):
            continue
        uses[item.id] = use = _use(entry, spend, entry.tokens)
        for source, tokens in shares_of(entry, ledger.session):
            sources[source].add(use if tokens == entry.tokens else _use(entry, spend, tokens))
        if item.tool_use_id and entry.tokens >= FLOOD_TOKENS:
            floods[key_of(source_of(item))].add(use)
        if index < sent[0].start and (item.standing or item.kind is Kind.PREFIX):
            prefix.add(Use(use.cost, use.carried_tokens, tokens=use.tokens))
    prefix.largest = prefix.tokens
    reached = list(with_subagents(opened.transcript, ledger.session))
    return _Context(
        [one.call.id for one in sent],
        {key_of(source): use for source, use in sources.items() if use.tokens},
        floods,
        set(used_skills(reached)),
        set(used_servers(reached)),
        prefix,
        list(_fetches(ledger.session.items, uses)) if with_fetches else [],
    )


def _use(entry: Entry, spend: Spend, tokens: int) -> Use:
    share, item = tokens / entry.tokens, entry.item
    return Use(spend.cost * share, spend.carried_tokens * share, 1, tokens, tokens, item.position, item.id)


def _fetches(items: Iterable[Item], uses: Mapping[str, Use]) -> Iterator[tuple[Item, Use]]:
    for call, result in pairs(item for item in items if not item.cleared):
        both = _sum(uses[item.id] for item in (call, result) if item.id in uses)
        yield replace(call, title=""), replace(both, count=min(both.count, 1))


def _fetched_again(contexts: Sequence[_Context]) -> Iterator[Use]:
    calls = ([call for call, _ in context.fetches] for context in contexts)
    for context, repeated in zip(contexts, fetched_again(calls), strict=True):
        yield from (use for call, use in context.fetches if call.id in repeated)


def _sources(
    history: History, contexts: Sequence[_Context], prices: Mapping[str, Spend], counted: set[Call]
) -> dict[str, Use]:
    sources: dict[str, Use] = defaultdict(Use)
    for subagent in history.subagents:
        for spend in (spend_of(call) for call in subagent.calls if call in counted):
            sources[key_of(subagent_source(subagent.title or subagent.id))].add(Use(spend.cost, spend.carried_tokens))
    for id in sorted(prices.keys() - {id for context in contexts for id in context.calls}):
        sources[key_of(REWOUND)].add(Use(prices[id].cost, prices[id].carried_tokens))
    return _merged([*(context.sources for context in contexts), sources], history)


def _merged(tables: Iterable[Mapping[str, Use]], history: History) -> dict[str, Use]:
    merged: dict[str, Use] = defaultdict(Use)
    for table in tables:
        for key, use in table.items():
            merged[key].add(use)
    return {key: _numbered(use, history) for key, use in merged.items()}


def _misses(history: History, counted: set[Call]) -> dict[MissKind, Use]:
    misses: dict[MissKind, Use] = defaultdict(Use)
    for miss in miss_costs(history):
        if history.calls[miss.call - 1] in counted:
            misses[miss.kind].add(Use(miss.cost or 0, miss.tokens, 1, miss.tokens, miss.tokens, miss.call))
    return misses


def _numbered(use: Use, history: History) -> Use:
    """From the position of its largest instance to the number of a call."""
    use.call = min(call_at(history, use.call), len(history.calls)) if use.largest else 0
    return use


def _sum(uses: Iterable[Use]) -> Use:
    total = Use()
    for use in uses:
        total.add(use)
    return total
