"""What is stored for a session, as lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from ctxvet.text import one_line, plural
from ctxvet.widgets.lines import Line
from ctxvet.workflow.board.listing import id_lengths
from ctxvet.workflow.stored import SHARED, Holding, Spared, Stored, StoredFile

_HOLDINGS = {
    Holding.EVENT: "events",
    Holding.ARCHIVE: "archived results, pastes and checkpoints",
    Holding.HISTORY: "compressed copies, for undo and recall",
    Holding.NOTES: "memory and pins",
    Holding.DRAFT: "saved drafts",
    Holding.SESSION: "approved sessions",
    Holding.GATE: "the gate's plugins, which `ctxvet gate uninstall` removes",
    Holding.BOOKKEEPING: "the index and other bookkeeping",
}
_SPARED = {
    Spared.SHARED: "another session shares them",
    Spared.IN_USE: "they are sessions that you may still need",
    Spared.IN_DATABASE: "delete them in their client",
    Spared.NEEDED: "they are in use",
}


def size(count: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count} B"


def lineage_rows(found: Sequence[Stored]) -> Iterator[Line]:
    """Each row starts with a name that `stored` takes."""
    lengths = id_lengths(stored.lineage for stored in found)
    width = max(lengths.values())
    for stored in found:
        name = one_line(stored.lineage)[: lengths[stored.lineage]]
        day = f"{datetime.fromtimestamp(stored.last_used):%Y-%m-%d}"
        yield [
            (f"{name:<{width}} ", "bold"),
            (f"{size(stored.bytes):>9}  ", ""),
            (f"{day}  ", "muted"),
            (_title(stored), ""),
        ]


def _title(stored: Stored) -> str:
    untitled = "what belongs to no one session" if stored.lineage == SHARED else "a session with no approval"
    return one_line(stored.title, 70) or untitled


def holdings(stored: Stored) -> Iterator[Line]:
    yield [(_title(stored), "bold")]
    groups: dict[tuple[Holding, Spared | None], list[StoredFile]] = defaultdict(list)
    for file in stored.files:
        groups[file.kind, file.spared].append(file)
    for (kind, spared), files in groups.items():
        amount = f"{size(sum(file.bytes for file in files)):>9}{plural(len(files), 'file'):>12}  "
        yield [
            (amount, ""),
            (_HOLDINGS[kind], ""),
            (f" (--remove leaves these: {_SPARED[spared]})" if spared else "", "muted"),
        ]
