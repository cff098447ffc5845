"""What each of the three layers of compaction would free, with its defaults."""

from contextlib import suppress

from ..compaction.selection import Rule, Selector
from ..errors import CtxvetError
from .drafting import Drafter
from .opened import Opened, Snapshot
from .preview import preview


def would_free(opened: Opened, snapshot: Snapshot) -> dict[str, int]:
    """Nothing is written, not even to the archive."""
    selector = Selector.default(Rule.LAST, opened.workspace.settings)
    freed = {"micro-compact": preview(opened, snapshot, selector).result.freed}
    drafter = Drafter(opened, snapshot)
    drafter.keeps_archive = False
    with suppress(CtxvetError):  # too short a session to summarise
        freed["checkpoint"] = drafter.review(drafter.local()).result.freed
        freed["from memory"] = drafter.review(drafter.from_memory()).result.freed
    return freed
