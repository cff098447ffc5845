"""What each way to compact would free, with its defaults."""

from contextlib import suppress

from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.selection import Rule, Selector
from ctxvet.errors import CtxvetError
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .drafting import Drafter
from .preview import preview


def would_free(opened: OpenSession, snapshot: Snapshot) -> dict[str, int]:
    """Nothing is written, not even to the archive."""
    settings = opened.workspace.settings
    default = preview(opened, snapshot, Selector.default(Rule.LAST, settings))
    deep = preview(opened, snapshot, Selector.default(Rule.DEEP, settings), earlier=default)
    freed = {"micro-compact": default.result.freed, "deep": deep.result.freed}
    # What a real draft recovers from before earlier compactions is small, and takes a pass over the file.
    alone = replace(snapshot.ledger, session=replace(snapshot.session, compaction=None, origin=None))
    drafter = Drafter(opened, replace(snapshot, ledger=alone))
    with suppress(CtxvetError):  # too short a session to summarise
        for name, draft in (("checkpoint", drafter.local), ("from memory", drafter.from_memory)):
            freed[name] = apply(snapshot.entries, drafter.plan(draft()), snapshot.family).freed
    return freed
