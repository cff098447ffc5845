"""Leads from an entry of a checklist to the message that it came from."""

from itertools import chain

from ..compaction.checks import Check
from ..compaction.evidence import Finding
from ..workflow.opened import Opened
from ..workflow.recall import predecessors
from .base import Page
from .reader import ReaderScreen
from .views.content import readable


def show_source(page: Page, opened: Opened, subject: Check | Finding) -> None:
    def find() -> tuple[str, str, str]:
        live = opened.snapshot.session
        for transcript, session in chain([(opened.transcript, live)], predecessors(opened, live)):
            for item in session.items:
                if item.id == subject.source and not item.cleared:  # an earlier file has what was cleared
                    return "Source", *readable(item, transcript.body(item))
        return "The entry: its message is no longer on disk", subject.text, ""

    page.background("source", find, lambda found: page.open_unless_left(ReaderScreen(*found, subject.text)))
