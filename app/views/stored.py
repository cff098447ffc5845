"""What is stored for a session, as lines."""

from collections import defaultdict
from collections.abc import Iterator

from ctxvet.text import one_line, plural
from ctxvet.widgets.lines import Line
from ctxvet.workflow.stored import Holding, Spared, Stored, StoredFile

_HOLDINGS = {
    Holding.EVENT: "events",
    Holding.ARCHIVE: "archived results, pastes and checkpoints",
    Holding.HISTORY: "compressed copies, for undo and recall",
    Holding.NOTES: "memory and pins",
    Holding.DRAFT: "saved drafts",
    Holding.SESSION: "approved sessions",
    Holding.BOOKKEEPING: "bookkeeping",
}
_SPARED = {Spared.SHARED: "another session shares them", Spared.IN_USE: "they are sessions that you may still need"}


def size(count: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count} B"


def lineage_row(stored: Stored) -> Line:
    title = one_line(stored.title, 70) or "notes or history of a session with no approval"
    return [(f"{one_line(stored.lineage)[:8]:<9}", "muted"), (f"{size(stored.bytes):>9}  ", ""), (title, "")]


def holdings(stored: Stored) -> Iterator[Line]:
    yield [(one_line(stored.title, 100), "bold")]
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
