"""What the gate can offer, and what each would leave. No model is called."""

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import default_cut, last_before
from ctxvet.compaction.plan import Checkpoint
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.propose import Preview, base_plan, preview
from ctxvet.workflow.sessions.open_session import OpenSession

# The share of the way to the trigger that a fold must leave free, or the gate would soon ask again.
_ENOUGH = 1 / 3


class Offers(Struct, frozen=True):
    """The size of the context now, and after each kind of compaction; None where there is nothing to take."""

    before: int
    after_fold: int | None
    folded_calls: int
    fold_is_enough: bool
    after_checkpoint: int | None  # a guess, as nothing is written yet


def offers(opened: OpenSession) -> Offers:
    snapshot, folded = opened.snapshot, deep(opened)
    before, after = snapshot.ledger.total, folded.result.after
    frees = folded.result.changed and after < before
    enough = frees and after <= min(before, snapshot.thresholds.auto_compact) * (1 - _ENOUGH)
    return Offers(before, after if frees else None, len(folded.cleared), enough, _after_checkpoint(opened))


def deep(opened: OpenSession) -> Preview:
    return preview(opened, opened.snapshot)


def summarised(opened: OpenSession) -> Result | None:
    """The context with a summary of the usual size and the person's words; None where it is too short for one."""
    snapshot, settings = opened.snapshot, opened.workspace.settings
    entries = snapshot.entries
    try:
        cut = default_cut(entries, settings)
        last = last_before(entries, cut)
    except CtxvetError:
        return None
    words = sum(entry.tokens for entry in entries[:cut] if entry.item.typed)
    size = settings.simulation.summary_tokens + min(words, settings.checkpoint.prompts_budget)
    plan = replace(base_plan(opened), checkpoint=Checkpoint("", last, assumed_tokens=size))
    return apply(entries, plan, snapshot.family)


def _after_checkpoint(opened: OpenSession) -> int | None:
    """A checkpoint also restores the files that were read last."""
    if not (result := summarised(opened)):
        return None
    restore = opened.workspace.settings.restore
    read = {entry.item.path: entry.tokens for entry in result.removed if entry.item.kind is Kind.TOOL_RESULT}
    latest = [tokens for path, tokens in reversed(read.items()) if path][: restore.files]
    restored = sum(min(tokens, restore.file_tokens) for tokens in latest)
    return result.after + min(restored, max(result.freed, 0) // 4)
