"""All that the review shows."""

from enum import StrEnum

from msgspec import Struct

from ctxvet.checkpoint.agenda import Agenda
from ctxvet.checkpoint.draft import Draft
from ctxvet.checkpoint.restore import Restored
from ctxvet.workflow.compact.deliver import not_carried
from ctxvet.workflow.compact.drafting import Drafter, Review


class ReviewTab(StrEnum):
    """The review's tabs."""

    DECISIONS = "decisions"
    TEXT = "text"
    CONTEXT = "context"
    SINCE_LAST = "since-last"
    CHANGES = "changes"


class Checked(Struct, frozen=True):
    """A draft with all that was found out about it."""

    drafter: Drafter
    review: Review
    agenda: Agenda
    restorable: list[Restored]
    not_carried: list[str]


def checked(drafter: Drafter, draft: Draft) -> Checked:
    """Reads the session, so it belongs in a worker."""
    review = drafter.review(draft)
    return Checked(
        drafter, review, drafter.agenda(review), drafter.restorable(draft.header.cut), not_carried(drafter.opened)
    )


class ReviewState(Struct, frozen=True):
    """The draft, the way back from it, and how it is looked at."""

    checked: Checked
    draft: Draft  # ahead of `checked` while a change is being checked
    earlier: tuple[Draft, ...] = ()  # oldest first
    view: ReviewTab = ReviewTab.DECISIONS
    expanded: bool = False  # the text shows what is merely copied
    side_by_side: bool | None = None  # None: as the width suggests
    editing: bool = False
    streaming: bool = False

    @property
    def views(self) -> list[ReviewTab]:
        """Returns the views that have something to show."""
        has_content = {ReviewTab.SINCE_LAST: self.checked.drafter.previous, ReviewTab.CHANGES: self.earlier}
        return [view for view in ReviewTab if has_content.get(view, True)]
