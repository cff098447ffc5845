"""What each of the three layers of compaction would free, with its defaults."""

from contextlib import suppress

from msgspec.structs import replace

from ..compaction.selection import Rule, Selector
from ..errors import CtxvetError
from .drafting import Drafter
from .opened import Opened, Snapshot
from .preview import preview


def would_free(opened: Opened, snapshot: Snapshot) -> dict[str, int]:
    """Nothing is written, not even to the archive."""
    selector = Selector.default(Rule.LAST, opened.workspace.settings)
    freed = {"micro-compact": preview(opened, snapshot, selector).result.freed}
    # What a real draft recovers from before earlier compactions is small, and takes a pass over the file.
    alone = replace(snapshot.ledger, session=replace(snapshot.session, compaction=None, origin=None))
    drafter = Drafter(opened, replace(snapshot, ledger=alone))
    drafter.keeps_archive = False
    with suppress(CtxvetError):  # too short a session to summarise
        freed["checkpoint"] = drafter.review(drafter.local()).result.freed
        freed["from memory"] = drafter.review(drafter.from_memory()).result.freed
    return freed
