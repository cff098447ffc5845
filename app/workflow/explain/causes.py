"""Picks out of a context the expenses that a person can do something about, each with an example."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ctxvet.ledger.entries import Entry, Ledger
from ctxvet.ledger.expenses import LARGE_OUTPUT, Account, Booking, Example, Expense
from ctxvet.ledger.sources import SourceKind, shares_of
from ctxvet.ledger.spending import SentCall, Spend
from ctxvet.session.commands import reporting_programs
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.text import one_line, without_colours
from ctxvet.workflow.replay.saving import could_save
from ctxvet.workflow.sessions.open_session import OpenSession

_OPENING_LINES = 4
_SHORTEST_LINE, _LONGEST_LINE = 15, 80  # characters

Paid = Sequence[tuple[Entry, Spend]]


def expense_of(entry: Entry, spend: Spend, tokens: int, opening: tuple[str, ...] = ()) -> Expense:
    """Returns the expense of so many of an entry's tokens."""
    share = tokens / entry.tokens
    example = Example(tokens, entry.item.position, entry.item.id)
    return Expense(spend.cost * share, spend.carried_tokens * share, 1, tokens, example, opening)


def context_bookings(
    opened: OpenSession, ledger: Ledger, sent: Sequence[SentCall], spends: Sequence[Spend]
) -> Iterator[Booking]:
    """Yields the expenses of one context on the calls that were `sent`. `spends` go with its entries."""
    if not sent:
        return
    yield from _long_context(opened, ledger, sent)
    first_call = Example(1, sent[0].call.end - 1)
    for entry, spend in zip(ledger.entries[: sent[0].start], spends, strict=False):
        if entry.item.standing or entry.item.kind is Kind.PREFIX:
            yield Account.PREFIX, "", Expense(spend.cost, spend.carried_tokens, 0, entry.tokens, first_call)
    booked = zip(ledger.entries, spends, strict=True)
    paid = [(entry, spend) for entry, spend in booked if entry.tokens and spend.carried_tokens]
    yield from _added_by_client(opened, ledger, paid)
    yield from _commands(opened, ledger, paid)


def _long_context(opened: OpenSession, ledger: Ledger, sent: Sequence[SentCall]) -> Iterator[Booking]:
    savings = could_save(ledger, opened.thresholds(ledger.session), opened.workspace.settings, opened.body)
    saving = sum(savings.get(one.call.id, 0) for one in sent)
    if savings:
        peak = max((one.call for one in sent), key=lambda call: call.input)
        yield Account.LONG_CONTEXT, "", Expense(saving, 0, 1, peak.input, Example(peak.input, peak.end - 1))


def _added_by_client(opened: OpenSession, ledger: Ledger, paid: Paid) -> Iterator[Booking]:
    for entry, spend in paid:
        item = entry.item
        if item.topic is Topic.HOOK:
            yield Account.HOOK, item.name, expense_of(entry, spend, entry.tokens, _opening(opened, item))
        elif item.kind in (Kind.MEMORY, Kind.PREFIX):
            for source, tokens in shares_of(entry, ledger.session):
                if source.kind is SourceKind.MEMORY_FILE and "." in source.name:  # Some are known only as a sum.
                    yield Account.MEMORY_FILE, source.name, expense_of(entry, spend, tokens)


def _commands(opened: OpenSession, ledger: Ledger, paid: Paid) -> Iterator[Booking]:
    calls = {item.tool_use_id: item for item in ledger.session.items if item.kind is Kind.TOOL_USE}
    for entry, spend in paid:
        item = entry.item
        if entry.tokens < LARGE_OUTPUT or item.kind is not Kind.TOOL_RESULT or not item.tool.program:
            continue
        call = calls.get(item.tool_use_id)
        if call and (programs := reporting_programs(opened.body(call).details.target)):
            account = Account.TESTS if item.tool.runs_tests else Account.COMMAND
            yield account, " && ".join(programs), expense_of(entry, spend, entry.tokens, _opening(opened, item))


def _opening(opened: OpenSession, item: Item) -> tuple[str, ...]:
    """Returns the first few lines that have words in them."""
    text = opened.workspace.mask(without_colours(opened.body(item).content)).text
    lines = map(str.strip, text.splitlines())
    wordy = (line for line in lines if len(line) >= _SHORTEST_LINE and " " in line and not line.startswith("<"))
    return tuple(dict.fromkeys(one_line(line, _LONGEST_LINE) for line in islice(wordy, _OPENING_LINES)))
