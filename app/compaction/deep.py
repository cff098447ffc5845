"""The deep micro-compact: which old calls and notices fold away, and why the others stay."""

from collections.abc import Sequence, Set

from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import Outcome, Role

from .lasting import in_force, pairs, superseded
from .plan import Plan
from .reasons import Reason


def deep_reasons(entries: Sequence[Entry], rounds: int, base: Plan, protected: Set[str]) -> dict[str, Reason]:
    """For every call and result, and for the notices and thinking that go. `SELECTED` and `STALE` fold."""
    items = [entry.item for entry in entries]
    last_old = entries[-1].round - rounds if entries else 0
    old = {entry.item.id for entry in entries if entry.round <= last_old}
    judge = _Judge(items, old, base, protected)
    reasons = {}
    for call, result in pairs(items):
        reasons[call.id] = reasons[result.id] = judge.pair(call, result)
    for item in items:
        if item.id in old and item.id not in reasons and (reason := judge.lone(item)):
            reasons[item.id] = reason
    return reasons


class _Judge:
    """Knows what a context still needs."""

    def __init__(self, items: Sequence[Item], old: Set[str], base: Plan, protected: Set[str]) -> None:
        self.old, self.base, self.protected = old, base, protected
        self.superseded = superseded(items)
        self.in_force = in_force(items)
        self.superseded |= _outdated_file_notices(items)
        todos = [item for item in items if item.kind is Kind.TOOL_RESULT and item.tool.role is Role.TODO]
        self.in_force.update(item.id for item in todos[-1:])

    def pair(self, call: Item, result: Item) -> Reason:
        ids = {call.id, result.id}
        spared = {
            Reason.PINNED: not ids.isdisjoint(self.base.pins),
            Reason.CHOSEN: not ids.isdisjoint(self.base.fates),
            Reason.RECENT: result.id not in self.old,
            Reason.YOUR_WORDS: result.typed,
            Reason.FAILING_TEST: result.id in self.protected,
            Reason.REPORT: _is_report(result) and not result.cleared,
            Reason.IN_FORCE: result.id in self.in_force,
        }
        return next((reason for reason, holds in spared.items() if holds), Reason.SELECTED)

    def lone(self, item: Item) -> Reason | None:
        """None for what stays without saying: the conversation's words, instructions, the latest notices."""
        is_free = item.recorded and item.id not in self.base.pins and item.id not in self.base.fates
        if not is_free or item.standing or item.typed or item.topic is Topic.REPORT:
            return None
        if item.kind is Kind.THINKING or item.topic is Topic.RESTORED_FILE:
            return Reason.SELECTED
        is_notice = item.kind in (Kind.REMINDER, Kind.MEMORY, Kind.SKILL)
        return Reason.STALE if is_notice and item.id in self.superseded else None


def _is_report(result: Item) -> bool:
    """A subagent that runs in the background answers with a receipt, and reports later."""
    from_subagent = result.tool.role is Role.SUBAGENT and result.tool.outcome is Outcome.OK
    return result.topic is Topic.REPORT or from_subagent


def _outdated_file_notices(items: Sequence[Item]) -> set[str]:
    """A notice that a file changed is of no more use once the agent has read or changed that file itself."""
    touched: set[str] = set()
    outdated = set()
    for item in reversed(items):
        if (
            item.kind is Kind.TOOL_RESULT
            and not item.failed
            and (item.tool.changes_files or item.tool.role is Role.READ)
        ):
            touched.update(item.tool.paths)
        elif item.topic is Topic.NOTICE and item.path in touched:
            outdated.add(item.id)
    return outdated
