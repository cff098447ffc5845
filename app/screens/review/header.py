"""The top of the review: the hold, the sizes and the tabs."""

from textual.content import Content
from textual.widgets import Tab, Tabs

from ctxvet.compaction.cut import covered
from ctxvet.ledger.entries import by_layer
from ctxvet.store.mailbox import Hold
from ctxvet.text import plural, short
from ctxvet.views import overview
from ctxvet.views.savings import size_change
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.lines import Line, spread, width_of

from .state import Checked, ReviewTab

VIEW_NAMES = {
    ReviewTab.DECISIONS: "decisions",
    ReviewTab.TEXT: "text",
    ReviewTab.CONTEXT: "context",
    ReviewTab.SINCE_LAST: "vs last",
    ReviewTab.CHANGES: "your edits",
}


class ReviewTabs(Tabs, can_focus=False):
    """One tab for each view, named with its key."""

    def __init__(self, keys: dict[ReviewTab, str]) -> None:
        super().__init__(*(Tab(Content(f"{keys[view]} {name}"), id=view) for view, name in VIEW_NAMES.items()))


class SizePane(Canvas):
    """The context as approval would leave it, and where the cut falls."""

    def show_checked(self, checked: Checked) -> None:
        snapshot, result = checked.drafter.snapshot, checked.review.result
        sizes = size_change(result, snapshot.ledger.measured)

        def draw(width: int, height: int) -> list[Line]:
            cut = next((text for text in _cut_texts(checked) if len(text) + width_of(sizes) < width), "")
            gauge = overview.gauge(by_layer(result.entries), snapshot.thresholds, width, result.freed)
            return [spread(sizes, [(cut, "")], width), *gauge]

        self.show(draw)


def _cut_texts(checked: Checked) -> tuple[str, str]:
    """The longer first."""
    entries, header = checked.drafter.snapshot.entries, checked.review.draft.header
    span = covered(entries, header.first, header.cut)
    first, last = entries[span.start].round, entries[span.stop - 1].round
    tail = sum(entry.tokens for entry in checked.review.result.entries if entry.item.recorded and entry.round > last)
    kept = f"keeps {plural(entries[-1].round - last, 'round')} (~{short(tail)})"
    return f"summarises rounds {first}–{last}, {kept}", kept


def hold_status(hold: Hold) -> Line:
    asker = "the agent asks to compact" if hold.trigger == "agent" else "compaction is held"
    return [(f" {asker} ", "bold reverse warn")]
