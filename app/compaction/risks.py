"""How safe it is to clear a tool result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import islice

from ctxvet.ledger.entries import Entry
from ctxvet.session.commands import TEST_FAILURE
from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.session.tools import Outcome, Role

_DIGEST_TOKENS, _DIGEST_ROUNDS = 20, 3
_STILL_EDITED_ROUNDS = 10
_TEST_RUNS_READ = 10


class Flag(StrEnum):
    """What speaks for or against clearing a result. The keys are stable; their wording is in `views.savings`."""

    FAILING_TEST = "failing_test"
    NEWEST_VIEW = "newest_view"
    UNDIGESTED = "undigested"
    SUPERSEDED = "superseded"
    REFETCHED = "refetched"

    @property
    def risky(self) -> bool:
        return self is not Flag.SUPERSEDED


def fetch_key(call: Item) -> tuple[str, str | int]:
    """Equal for two calls that fetch the same thing. A shell call's description may differ."""
    return call.tool.name, call.tool.request


def flags(entries: Sequence[Entry], read: ReadBody) -> dict[str, Flag]:
    """The gravest flag of each result that has one."""
    keys = {e.item.tool_use_id: fetch_key(e.item) for e in entries if e.item.kind is Kind.TOOL_USE}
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
        key = keys.get(item.tool_use_id)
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
    """The last run that failed, unless the same command has passed since."""
    passed: set[int] = set()
    for run in islice(filter(_is_finished_test, reversed(items)), _TEST_RUNS_READ):
        if test_failed(run, read):
            return None if run.tool.request in passed else run
        passed.add(run.tool.request)
    return None


def _is_finished_test(item: Item) -> bool:
    """A run in the background ends in a notice."""
    ran = item.tool.outcome is not Outcome.RUNNING and not item.tool.never_ran
    return item.kind is not Kind.TOOL_USE and item.tool.runs_tests and ran


def refetched(items: Iterable[Item], later: Iterable[Item]) -> set[str]:
    """The results among `items` that a `later` call fetched again."""
    again: dict[object, list[Item]] = defaultdict(list)
    for call in later:
        if call.kind is Kind.TOOL_USE:
            again[subject(call)].append(call)
    calls: set[str] = set()
    found = set()
    for item in items:
        if item.kind is Kind.TOOL_USE and any(repeats(call, item) for call in again.get(subject(item), ())):
            calls.add(item.tool_use_id)
        elif item.kind is Kind.TOOL_RESULT and item.tool_use_id in calls:
            found.add(item.id)
    return found


def subject(call: Item) -> tuple[str, str | int]:
    """Like `fetch_key`, but equal for any two reads of one file."""
    return (call.tool.name, call.path) if call.tool.role is Role.READ and call.path else fetch_key(call)


def repeats(call: Item, earlier: Item) -> bool:
    """For two calls with one subject. Reading on in a file does not fetch anything again."""
    asked, before = call.tool.line_range, earlier.tool.line_range
    shared = range(max(asked.start, before.start), min(asked.stop, before.stop))
    return bool(shared) and not call.tool.changes_files
