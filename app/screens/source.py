"""Leads from an entry of a checklist to the message that it came from."""

from itertools import chain

from ctxvet.checkpoint.checks import Check
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.views.content import readable
from ctxvet.workflow.lineage import predecessors
from ctxvet.workflow.sessions.open_session import OpenSession

from .base import Page
from .reader import ReaderScreen


def show_source(page: Page, opened: OpenSession, subject: Check | Excerpt) -> None:
    def find() -> tuple[str, str, str]:
        live = opened.snapshot.session
        for transcript, session in chain([(opened.transcript, live)], predecessors(opened, live)):
            for item in session.items:
                if item.id == subject.source and not item.cleared:  # an earlier file has what was cleared
                    return "Source", *readable(item, transcript.body(item))
        return "The entry: its message is no longer on disk", subject.text, ""

    page.background("source", find, lambda found: page.open_unless_left(ReaderScreen(*found, subject.text)))
