"""How safe it is to clear a tool result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import islice

from ctxvet.ledger.entries import Entry
from ctxvet.session.commands import TEST_FAILURE
from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.session.tools import CallOutcome, Role

_DIGEST_TOKENS, _DIGEST_ROUNDS = 20, 3
_STILL_EDITED_ROUNDS = 10
_TEST_RUNS_READ = 10


class Flag(StrEnum):
    """What speaks for or against taking a result. `micro --json` prints these words, so programs depend on them."""

    FAILING_TEST = "the latest failing test"
    NEWEST_VIEW = "newest view of a file still being edited"
    UNDIGESTED = "never digested in a reply"
    SUPERSEDED = "superseded by a later read or run"
    REFETCHED = "the agent fetched it again later"

    @property
    def risky(self) -> bool:
        return self is not Flag.SUPERSEDED


def fetch_key(item: Item) -> tuple[str, str | int]:
    """Returns what is equal for two calls, or their results, that fetch the same thing."""
    return item.tool.name, item.tool.request


def flags(entries: Sequence[Entry], read: ReadBody) -> dict[str, Flag]:
    """Returns the gravest flag of each result that has one."""
    found: dict[str, Flag] = {}
    later: dict[object, int] = {}  # the size of the next fetch of the same thing
    viewed: set[str] = set()
    being_edited = {
        entry.item.path
        for entry in entries
        if entry.item.tool.changes_files and entry.round > entries[-1].round - _STILL_EDITED_ROUNDS
    }
    next_reply = None  # the round of the next reply that says something
    for entry in reversed(entries):
        item = entry.item
        if item.kind is Kind.ASSISTANT and entry.tokens >= _DIGEST_TOKENS:
            next_reply = entry.round
        if item.kind is not Kind.TOOL_RESULT or item.cleared or item.tool.changes_files:
            continue
        key = fetch_key(item)
        # A second read may answer only "unchanged", which replaces nothing.
        if key in later and (item.tool.role is Role.SHELL or later[key] * 2 >= entry.tokens):
            found[item.id] = Flag.SUPERSEDED
        elif item.tool.role is Role.READ and item.path in being_edited - viewed:
            found[item.id] = Flag.NEWEST_VIEW
        elif next_reply is None or next_reply > entry.round + _DIGEST_ROUNDS:
            found[item.id] = Flag.UNDIGESTED
        later[key] = max(later.get(key, 0), entry.tokens)
        if item.tool.role is Role.READ:
            viewed.add(item.path)
    if failing := latest_failing_test([entry.item for entry in entries], read):
        found[failing.id] = Flag.FAILING_TEST
    return found


def test_failed(result: Item, read: ReadBody) -> bool:
    # A run piped through `tail` exits 0 whatever the tests did.
    return result.failed or TEST_FAILURE.search(read(result).text) is not None


def latest_failing_test(items: Sequence[Item], read: ReadBody) -> Item | None:
    """Returns the last run that failed, unless the same command has passed since."""
    passed: set[int] = set()
    for run in islice(filter(_is_finished_test, reversed(items)), _TEST_RUNS_READ):
        if test_failed(run, read):
            return None if run.tool.request in passed else run
        passed.add(run.tool.request)
    return None


def _is_finished_test(item: Item) -> bool:
    """A run in the background ends in a notice."""
    ran = item.tool.outcome is not CallOutcome.RUNNING and not item.tool.never_ran
    return item.kind is not Kind.TOOL_USE and item.tool.runs_tests and ran


def refetched(items: Iterable[Item], later: Iterable[Item]) -> set[str]:
    """Returns the results among `items` that a `later` call fetched again."""
    again: dict[object, list[Item]] = defaultdict(list)
    for call in later:
        if call.kind is Kind.TOOL_USE:
            again[subject(call)].append(call)
    results = (item for item in items if item.kind is Kind.TOOL_RESULT)
    return {result.id for result in results if any(repeats(call, result) for call in again[subject(result)])}


def subject(call: Item) -> tuple[str, str | int]:
    """Returns what `fetch_key` does, except that it is equal for any two reads of one file."""
    return (call.tool.name, call.path) if call.tool.role is Role.READ and call.path else fetch_key(call)


def repeats(call: Item, earlier: Item) -> bool:
    """Tells whether a call fetches again what an earlier one of its subject did. Reading on in a file does not."""
    asked, before = call.tool.line_range, earlier.tool.line_range
    shared = range(max(asked.start, before.start), min(asked.stop, before.stop))
    return bool(shared) and not call.tool.changes_files
