"""The six signals that advise acting early, and repeated content."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from ctxvet.session.items import Item, Kind
from ctxvet.session.tools import Role
from ctxvet.settings import MicroSettings
from ctxvet.text import short

from .cache import misses
from .entries import Entry, Ledger
from .thresholds import Thresholds

_RECENT_ROUNDS = 5
_RECENT_CALLS, _RISING_MISSES = 10, 2
_SMALLEST_DUPLICATE = 100


class Advice(Struct, frozen=True):
    signal: str
    cause: str
    remedy: str
    action: Literal["show", "micro", "checkpoint"]
    item: str = ""


class Duplicate(Struct, frozen=True):
    entries: tuple[Entry, ...]

    @property
    def repeated_tokens(self) -> int:
        return sum(entry.tokens for entry in self.entries[:-1])


def advise(ledger: Ledger, lines: Thresholds, settings: MicroSettings) -> list[Advice]:
    return list(_signals(ledger, lines, settings))


def _signals(ledger: Ledger, lines: Thresholds, settings: MicroSettings) -> Iterator[Advice]:
    results = [entry for entry in ledger.entries if entry.item.kind is Kind.TOOL_RESULT]
    if ledger.total >= lines.soft:
        yield Advice("soft_threshold", "past the soft line", "checkpoint now", "checkpoint")
    live = sum(entry.tokens for entry in results if not entry.item.cleared)
    if live > settings.live_budget:
        yield Advice("live_results", f"results hold {short(live)}", "micro-compact", "micro")
    largest = max(results, key=lambda entry: entry.tokens, default=None)
    if largest and largest.tokens > settings.result_budget:
        cause = f"one {largest.item.label} result is {short(largest.tokens)}"
        yield Advice("oversized_result", cause, "archive it", "show", largest.item.id)
    since = ledger.entries[-1].round - _RECENT_ROUNDS if ledger.entries else 0
    recent = [entry.item for entry in reversed(results[-50:]) if entry.round > since and not entry.item.failed]
    if ended := next(((item, phase) for item in recent if (phase := _phase_end(item))), None):
        yield Advice("phase_ended", ended[1], "checkpoint now", "checkpoint", ended[0].id)
    if finished := next(filter(_finishes_subtask, recent), None):
        yield Advice("subtask_finished", "a subtask finished", "put it in the decisions", "show", finished.id)
    calls = ledger.session.calls[-_RECENT_CALLS - 1 :]
    if len(missed := misses(calls)) >= _RISING_MISSES:
        reply = calls[max(missed)].id
        item = next((entry.item.id for entry in reversed(ledger.entries) if entry.item.reply == reply), "")
        yield Advice("cache_misses", f"{len(missed)} recent cache misses", "find what changed", "show", item)


def _phase_end(item: Item) -> str:
    if item.tool.commits:
        return "a commit was made"
    if item.tool.role is Role.PLAN:
        return "a plan was accepted"
    return "the to-do list is done" if item.tool.completes_all_todos else ""


def _finishes_subtask(item: Item) -> bool:
    return item.tool.role is Role.SUBAGENT or item.tool.completes_todo


def duplicates(entries: Sequence[Entry]) -> list[Duplicate]:
    """One file read several times, or the same text several times; the most wasteful first."""
    groups: dict[str | int, list[Entry]] = defaultdict(list)
    for entry in entries:
        item = entry.item
        if entry.tokens >= _SMALLEST_DUPLICATE and item.recorded and not (item.opaque or item.cleared):
            is_read = item.kind is Kind.TOOL_RESULT and item.tool.role is Role.READ
            groups[item.path if is_read and item.path else item.checksum].append(entry)
    found = [Duplicate(tuple(group)) for group in groups.values() if len(group) > 1]
    return sorted(found, key=lambda duplicate: -duplicate.repeated_tokens)
