"""What micro-compact would do to a snapshot."""

import time

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.plan import Fate, Plan, Recall
from ctxvet.compaction.reasons import Reason
from ctxvet.compaction.risks import Flag, flags, refetched
from ctxvet.compaction.savings import Savings, savings
from ctxvet.compaction.selection import Rule, Selection, Selector, select
from ctxvet.errors import CtxvetError
from ctxvet.ledger.cache import Prices
from ctxvet.session.context import moment
from ctxvet.session.items import Author, Item, Kind
from ctxvet.workflow.recall.command import own_command
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot


class Preview(Struct, frozen=True):
    """A plan for a snapshot, with its reasons, risks and result."""

    snapshot: Snapshot
    selector: Selector
    plan: Plan
    reasons: dict[str, Reason]
    flags: dict[str, Flag]
    result: Result

    @property
    def cleared(self) -> list[Item]:
        """The tool results that would leave, by a placeholder or by the fold."""
        taken = {entry.item.id for entry in (*self.result.replaced, *self.result.folded)}
        return [item for item in self.snapshot.session.items if item.id in taken and item.kind is Kind.TOOL_RESULT]

    def savings(self, prices: Prices | None) -> Savings:
        return savings(self.result, self.snapshot.session, prices, _now(self.snapshot))


def base_plan(opened: OpenSession, fates: dict[str, Fate] | None = None) -> Plan:
    """The person's pins and choices, with this workspace's placeholder and archive."""
    workspace, session = opened.workspace, opened.snapshot.session
    return Plan(
        fates or {},
        pins=opened.notes.pins(),
        placeholder=workspace.settings.micro.placeholder,
        archive_folder=str(workspace.archive.folder),
        recall=Recall(session.lineage, own_command()),
        cwd=session.cwd,
    )


def preview(
    opened: OpenSession,
    snapshot: Snapshot,
    selector: Selector,
    choices: dict[str, Fate] | None = None,
    earlier: Preview | None = None,
) -> Preview:
    """An `earlier` preview of the same snapshot saves reading bodies again."""
    found = earlier.flags if earlier and earlier.snapshot is snapshot else _flags(opened, snapshot)
    protected = {id for id, flag in found.items() if flag is Flag.FAILING_TEST}
    settings, base = opened.workspace.settings, base_plan(opened, choices)
    if selector.rule is Rule.DEEP:
        base = replace(base, lacking_pins=_lacking_pins(opened, snapshot, base.pins))
    chosen = select(snapshot.entries, selector, settings, snapshot.family, base, protected, _now(snapshot))
    result = apply(snapshot.entries, chosen.plan, snapshot.family)
    if chosen.plan.fold and result.freed <= 0:  # the fold's own lines would outweigh what they stand for
        spared = {id: Reason.NO_SAVING for id in chosen.plan.fold if id in chosen.reasons}
        chosen = Selection(replace(chosen.plan, fold=frozenset()), chosen.reasons | spared)
        result = apply(snapshot.entries, chosen.plan, snapshot.family)
    return Preview(snapshot, selector, chosen.plan, chosen.reasons, found, result)


def set_pinned(opened: OpenSession, items: list[Item], pinned: bool) -> None:
    if not pinned:
        opened.notes.unpin([item.id for item in items])
        return
    messages = [item for item in items if item.recorded and item.kind not in (Kind.THINKING, Kind.PREFIX)]
    if len(items) == 1 and not messages:
        raise CtxvetError("Only messages can be pinned: not thinking, and not the prefix.")
    opened.notes.pin({item.id: _pinned_text(opened, item) for item in messages})


def _pinned_text(opened: OpenSession, item: Item) -> str:
    body = opened.body(item)
    return body.words if item.kind is Kind.USER else body.text


def _lacking_pins(opened: OpenSession, snapshot: Snapshot, pins: dict[str, str]) -> tuple[str, ...]:
    """A pin may have been typed at the shell, or its message lost in the client's own compaction."""
    items = snapshot.session.items
    present = {item.id for item in items}
    unplaced = dict.fromkeys(text for id, text in pins.items() if id not in present)
    if not unplaced:
        return ()
    carriers = (item for item in items if item.typed or item.author is Author.CTXVET or item.kind is Kind.SUMMARY)
    held = "\n".join(opened.body(item).text for item in carriers)
    return tuple(text for text in unplaced if text not in held)


def _flags(opened: OpenSession, snapshot: Snapshot) -> dict[str, Flag]:
    found = flags(snapshot.entries, opened.body)
    if snapshot.call is None or not snapshot.session.calls:
        return found
    # From a past call the future is known: up to the compaction that ended this context, and the one after.
    later: list[Item] = []
    reply = snapshot.session.calls[-1].id
    for session in opened.contexts(sized=False):
        start = next((index for index, item in enumerate(session.items) if item.reply == reply), None)
        if start is not None:
            again = refetched(snapshot.session.items, [*session.items[start:], *later])
            return dict.fromkeys(again, Flag.REFETCHED) | {
                id: flag for id, flag in found.items() if id not in again or flag is Flag.FAILING_TEST
            }
        later = list(session.items)
    return found


def _now(snapshot: Snapshot) -> float:
    past = snapshot.call is not None and snapshot.session.calls
    return moment(snapshot.session.calls[-1].time) if past else time.time()
