"""Works out the tally of one session."""

import hashlib
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PureWindowsPath

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.lasting import pairs
from ctxvet.errors import CtxvetError
from ctxvet.ledger.attribution import account
from ctxvet.ledger.entries import Ledger
from ctxvet.ledger.expenses import Account, Booking, Expense, summed
from ctxvet.ledger.spending import Spend, sent_calls, spend_by_entry
from ctxvet.session.context import Call, History, Session, moment
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import Role
from ctxvet.store.prices import prices_of
from ctxvet.transcripts.transcript import Transcript
from ctxvet.workflow.board.listing import title_of
from ctxvet.workflow.compact.saved import saved_by_folds
from ctxvet.workflow.explain import cost
from ctxvet.workflow.explain.causes import expense_of
from ctxvet.workflow.index.encoding import digest
from ctxvet.workflow.index.growth import ContextAnalysis, EndedContexts, resumed_history
from ctxvet.workflow.recall.refetches import fetched_again
from ctxvet.workflow.sessions.open_session import OpenSession, contexts_back_from

from .tally import Counted, Tally, key_of

_DEEPEST_SUBAGENT = 3  # also ends a circle of files that name each other


class _ContextTally(Struct, frozen=True):
    """One context's share."""

    spent: cost.ContextCost
    used: set[str]
    fetches: list[tuple[Item, Expense]]  # each answered tool call, and what it cost with its result


def read_tally(opened: OpenSession, counted: Counted | None = None) -> Tally:
    analysis = ContextAnalysis("context usage in part" if counted else "context usage", _ContextTally, _read_ended)
    counted = counted or Counted()
    live = account(opened.transcript.read())
    history = resumed_history(opened)
    keys = {call: _hashed_key(call) for call in history.every_call}
    times = {call: moment(call.time) for call in keys}
    copies = set(counted.copies)
    spends = {call: cost.spend_of(call) for call in keys if keys[call] not in copies and counted.covers(times[call])}
    bill = {call.id: spends[call] for call in history.calls if call in spends}

    ended = EndedContexts(opened, analysis, digest(counted)).leading_to(live.session, history, bill)
    contexts = [*ended, _read_context(opened, live, bill, with_fetches=bool(ended))]
    subagents = tuple(replace(one, calls=tuple(filter(spends.__contains__, one.calls))) for one in history.subagents)
    costs = [context.spent for context in contexts]
    sources = cost.source_costs(costs, cost.subagent_costs(History(subagents=subagents)), bill)
    every_miss = cost.miss_costs(history, *(context.tools_before_misses for context in costs))
    missed = [miss for miss in every_miss if history.calls[miss.call - 1] in spends]
    bookings = list(_fetched_again(contexts, history))
    for call, spend in spends.items():
        bookings += _bookings_of(call, spend, live.session.cwd, times[call])
    return Tally(
        id=live.session.id,
        title=title_of(live.session),
        cwd=live.session.cwd,
        call_keys=array("q", keys.values()).tobytes(),
        first_time=min(filter(None, times.values()), default=0),
        last_time=max(times.values(), default=0),
        calls=len(spends),
        unpriced_calls=sum(not prices_of(call) for call in spends),
        lacks_output=not all(call.final for call in spends),
        compactions=sum(calls > 0 and history.calls[calls - 1] in spends for calls, _ in history.compactions),
        saved=saved_by_folds(opened, live.session, history, counted.since, counted.until),
        first_prefix=_first_prefix(costs, history),
        used=set().union(*(context.used for context in contexts)),
        sources={key_of(source): (spend.cost, spend.carried_tokens) for source, spend in sources.items()},
        expenses=cost.session_expenses(history, costs, missed) | summed(bookings),
    )


def _hashed_key(call: Call) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(call.key).encode(), digest_size=8).digest(), signed=True)


def _day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if seconds > 0 else ""


def _bookings_of(call: Call, spend: Spend, project: str, seconds: float) -> list[Booking]:
    expense = Expense(spend.cost, spend.carried_tokens, count=1)
    return [
        (Account.PROJECT, project, expense),
        (Account.DAY, _day(seconds), expense),
        (Account.MODEL, call.model, expense),
    ]


def _first_prefix(contexts: Sequence[cost.ContextCost], history: History) -> tuple[str, int] | None:
    for context in contexts:
        if prefix := context.expenses.get(Account.PREFIX):
            first_call = next(call for call in history.calls if call.id in context.layers)
            return _day(moment(first_call.time)), prefix[""].tokens
    return None


def _read_ended(opened: OpenSession, context: Session, bill: cost.Bill) -> _ContextTally:
    return _read_context(opened, account(context), bill, with_fetches=True)


def _read_context(opened: OpenSession, ledger: Ledger, bill: cost.Bill, with_fetches: bool) -> _ContextTally:
    used = set(_used(opened.transcript, ledger.session))
    fetches = list(_fetches(ledger, bill)) if with_fetches else []
    return _ContextTally(cost.context_cost(opened, ledger, bill), used, fetches)


def _used(transcript: Transcript, context: Session, depth: int = 0) -> Iterator[str]:
    """Yields the skills and MCP servers that a context used, itself or through its subagents."""
    for item in context.items:
        if item.tool.server:
            yield item.tool.server
        elif item.topic is Topic.INVOKED_SKILL or item.tool.role is Role.SKILL:
            yield from (item.name, *(part.name for part in item.parts))
        elif item.path.endswith("SKILL.md"):  # some agents have no tool for skills, and read the file
            yield PureWindowsPath(item.path).parent.name
        elif item.kind is Kind.TOOL_USE and item.tool.role is Role.SUBAGENT and depth < _DEEPEST_SUBAGENT:
            with suppress(CtxvetError, OSError):  # a damaged subagent must not hide its parent
                subagent = transcript.subagent(item)
                if subagent:
                    subagent.sized = False
                    for inner in contexts_back_from(subagent, subagent.read()):
                        yield from _used(subagent, inner, depth + 1)


def _fetches(ledger: Ledger, bill: cost.Bill) -> Iterator[tuple[Item, Expense]]:
    spends = zip(ledger.entries, spend_by_entry(ledger.entries, sent_calls(ledger), bill), strict=True)
    paid = {entry.item.id: (entry, spend) for entry, spend in spends if entry.tokens and spend.carried_tokens}
    for call, result in pairs(item for item in ledger.session.items if not item.cleared):
        both = Expense()
        for entry, spend in (paid[item.id] for item in (call, result) if item.id in paid):
            both.add(expense_of(entry, spend, entry.tokens))
        yield replace(call, title=""), replace(both, count=min(both.count, 1))


def _fetched_again(contexts: Sequence[_ContextTally], history: History) -> Iterator[Booking]:
    calls = ([call for call, _ in context.fetches] for context in contexts)
    for context, repeated in zip(contexts, fetched_again(calls), strict=True):
        for call, expense in context.fetches:
            if call.id in repeated:
                yield Account.FETCHED_AGAIN, "", cost.numbered(expense, history)
