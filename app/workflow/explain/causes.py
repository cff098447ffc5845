"""Picks out of a context the expenses that a person can do something about, each with an example."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ctxvet.ledger.entries import Entry, Ledger
from ctxvet.ledger.expenses import LARGE_OUTPUT, Account, Booking, Example, Expense
from ctxvet.ledger.sources import SourceKind, shares_of
from ctxvet.ledger.spending import SentCall, Spend
from ctxvet.session.commands import reporting_programs
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.text import one_line, without_colours
from ctxvet.workflow.replay.saving import could_save
from ctxvet.workflow.sessions.open_session import OpenSession

_REPEATED_SHARE = 0.5  # of the characters that a command printed
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 20, 80

Paid = Sequence[tuple[Entry, Spend]]


def expense_of(entry: Entry, spend: Spend, tokens: int, sample: str = "") -> Expense:
    """Returns the expense of so many of an entry's tokens."""
    share = tokens / entry.tokens
    example = Example(tokens, entry.item.position, entry.item.id, sample)
    return Expense(spend.cost * share, spend.carried_tokens * share, 1, tokens, example)


def context_bookings(
    opened: OpenSession, ledger: Ledger, sent: Sequence[SentCall], spends: Sequence[Spend]
) -> Iterator[Booking]:
    """Yields the expenses of one context on the calls that were `sent`. `spends` go with its entries."""
    if not sent:
        return
    yield from _long_context(opened, ledger, sent)
    first_call = Example(0, sent[0].call.end - 1)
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
            yield Account.HOOK, item.name, expense_of(entry, spend, entry.tokens, _first_line(opened, item))
        elif item.kind in (Kind.MEMORY, Kind.PREFIX):
            for source, tokens in shares_of(entry, ledger.session):
                if source.kind is SourceKind.MEMORY_FILE:
                    yield Account.MEMORY_FILE, source.name, expense_of(entry, spend, tokens)


def _commands(opened: OpenSession, ledger: Ledger, paid: Paid) -> Iterator[Booking]:
    calls = {item.tool_use_id: item for item in ledger.session.items if item.kind is Kind.TOOL_USE}
    outputs: dict[str, list[tuple[Item, Expense]]] = defaultdict(list)
    for entry, spend in paid:
        if _is_large_output(entry) and (call := calls.get(entry.item.tool_use_id)):
            name = " && ".join(reporting_programs(opened.body(call).details.target))
            outputs[name].append((entry.item, expense_of(entry, spend, entry.tokens)))
    outputs.pop("", None)
    for name, runs in outputs.items():
        for expense in _noise(opened, runs):
            yield Account.COMMAND, name, expense


def _first_line(opened: OpenSession, item: Item) -> str:
    lines = opened.workspace.mask(opened.body(item).text).text.splitlines()
    return one_line(next((line for line in lines if len(line) >= _SHORTEST_SAMPLE), ""), _LONGEST_SAMPLE)


def _is_large_output(entry: Entry) -> bool:
    item = entry.item
    return entry.tokens >= LARGE_OUTPUT and item.kind is Kind.TOOL_RESULT and bool(item.tool.program)


def _noise(opened: OpenSession, runs: Sequence[tuple[Item, Expense]]) -> Iterator[Expense]:
    """Yields the runs of one command if it ran tests or mostly repeated itself. Other output may be what was sought."""
    texts = [without_colours(opened.body(item).content) for item, _ in runs]
    lines = Counter(line for text in texts for line in set(map(str.strip, text.splitlines())))
    repeated = {line: count * len(line) for line, count in lines.items() if count > 1}
    repeats_itself = sum(repeated.values()) >= _REPEATED_SHARE * sum(map(len, texts))
    for (item, expense), text in zip(runs, texts, strict=True):
        if repeats_itself and expense.example:
            expense.example.sample = _sample(opened, text, lines)
        if repeats_itself or item.tool.runs_tests:
            yield expense


def _sample(opened: OpenSession, text: str, counts: Mapping[str, int]) -> str:
    """Returns the first of the lines that the most runs printed."""
    lines = map(str.strip, opened.workspace.mask(text).text.splitlines())
    repeated = (line for line in lines if len(line) >= _SHORTEST_SAMPLE and counts.get(line, 0) > 1)
    return one_line(max(repeated, key=counts.__getitem__, default=""), _LONGEST_SAMPLE)
