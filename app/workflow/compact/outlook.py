"""What each way to compact would free, with its defaults."""

from contextlib import suppress
from enum import StrEnum

from ctxvet.compaction.apply import apply
from ctxvet.compaction.selection import Rule, Selector
from ctxvet.errors import CtxvetError
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .drafting import Drafter
from .preview import preview


class Way(StrEnum):
    """A way to make room."""

    MICRO = "micro"
    DEEP = "deep"
    CHECKPOINT = "checkpoint"
    MEMORY = "memory"


def would_free(opened: OpenSession, snapshot: Snapshot) -> dict[Way, int]:
    """The figures are those of the previews and drafts themselves. Nothing is archived."""
    settings = opened.workspace.settings
    default = preview(opened, snapshot, Selector.default(Rule.LAST, settings))
    deep = preview(opened, snapshot, Selector.default(Rule.DEEP, settings), earlier=default)
    freed = {Way.MICRO: default.result.freed, Way.DEEP: deep.result.freed}
    drafter = Drafter(opened, snapshot)
    with suppress(CtxvetError):  # too short a session to summarise
        for way, draft in ((Way.CHECKPOINT, drafter.local), (Way.MEMORY, drafter.from_memory)):
            freed[way] = apply(snapshot.entries, drafter.plan(draft()), snapshot.family).freed
    return freed
