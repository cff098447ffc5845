"""How safe it is to clear a tool result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum

from ..ledger.entries import Entry
from ..session.items import Item, Kind, ReadBody
from ..session.tools import READERS, SHELLS, TEST_FAILURE, WRITERS, is_test_run

_DIGEST_TOKENS, _DIGEST_ROUNDS = 20, 3
_STILL_EDITED_ROUNDS = 10
_TEST_RUNS_READ = 10


class Flag(StrEnum):
    FAILING_TEST = "the latest failing test"
    NEWEST_VIEW = "newest view of a file still being edited"
    UNDIGESTED = "never digested in a reply"
    SUPERSEDED = "superseded by a later read or run"
    REFETCHED = "the agent fetched it again later"

    @property
    def risky(self) -> bool:
        return self is not Flag.SUPERSEDED


def fetch_key(call: Item) -> tuple[str, str | int]:
    """Equal for two calls that fetch the same thing. A shell call's description may differ."""
    return call.label, call.title if call.label in SHELLS and not call.title.endswith("…") else call.checksum


def flags(entries: Sequence[Entry], read: ReadBody) -> dict[str, Flag]:
    """The gravest flag of each result that has one."""
    keys = {e.item.tool_use_id: fetch_key(e.item) for e in entries if e.item.kind is Kind.TOOL_USE}
    found: dict[str, Flag] = {}
    later: dict[object, int] = {}  # the size of the next fetch of the same thing
    viewed: set[str] = set()
    being_edited = {
        entry.item.path
        for entry in entries
        if entry.item.label in WRITERS and entry.round > entries[-1].round - _STILL_EDITED_ROUNDS
    }
    next_reply = None  # the round of the next reply that says something
    for entry in reversed(entries):
        item = entry.item
        if item.kind is Kind.ASSISTANT and entry.tokens >= _DIGEST_TOKENS:
            next_reply = entry.round
        if item.kind is not Kind.TOOL_RESULT or item.cleared or item.label in WRITERS:
            continue
        key = keys.get(item.tool_use_id)
        # A second read may answer only "unchanged", which replaces nothing.
        if key in later and (item.label in SHELLS or later[key] * 2 >= entry.tokens):
            found[item.id] = Flag.SUPERSEDED
        elif item.label in READERS and item.path in being_edited - viewed:
            found[item.id] = Flag.NEWEST_VIEW
        elif next_reply is None or next_reply > entry.round + _DIGEST_ROUNDS:
            found[item.id] = Flag.UNDIGESTED
        later[key] = max(later.get(key, 0), entry.tokens)
        if item.label in READERS:
            viewed.add(item.path)
    if failing := latest_failing_test([entry.item for entry in entries], read):
        found[failing.id] = Flag.FAILING_TEST
    return found


def test_failed(result: Item, read: ReadBody) -> bool:
    # A run piped through `tail` exits 0 whatever the tests did.
    return result.failed or TEST_FAILURE.search(read(result).text) is not None


def latest_failing_test(items: Sequence[Item], read: ReadBody) -> Item | None:
    """The last run that failed, unless the same command has passed since."""
    passed: set[str] = set()
    runs = (i for i in reversed(items) if i.kind is Kind.TOOL_RESULT and is_test_run(i.label, i.title))
    for _, run in zip(range(_TEST_RUNS_READ), runs, strict=False):
        if test_failed(run, read):
            return None if run.title in passed else run
        passed.add(run.title)
    return None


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
    return (call.label, call.path) if call.label in READERS and call.path else fetch_key(call)


def repeats(call: Item, earlier: Item) -> bool:
    """For two calls with one subject. Reading on in a file does not fetch anything again."""
    shared = range(max(call.lines.start, earlier.lines.start), min(call.lines.stop, earlier.lines.stop))
    return bool(shared) and call.label not in WRITERS
