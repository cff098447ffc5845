"""What the board knows of one session."""

from msgspec import Struct

from ctxvet.store.mailbox import Hold

from .course import Course
from .listing import SessionSummary


class BoardRow(Struct, frozen=True):
    """The last three are known only of a session that is followed."""

    summary: SessionSummary
    course: Course | None = None  # None until the whole session has been read
    calls_left: int | None = None
    hold: Hold | None = None
    lines_passed: int = 0  # how many of its thresholds it has passed
