"""What the screens that read many sessions share."""

import time

from textual.message import Message
from textual.worker import get_current_worker

from ctxvet.errors import CtxvetError
from ctxvet.screens.base import Page
from ctxvet.screens.inspector.screen import InspectorScreen
from ctxvet.session.reference import SessionRef
from ctxvet.views.inspector.outline import Place
from ctxvet.widgets.lines import bar
from ctxvet.workflow.index.gather import Progress
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

_SECONDS_BETWEEN = 0.15


class Progressed(Message, bubble=False):
    """More sessions have been read."""

    def __init__(self, done: int, count: int) -> None:
        super().__init__()
        self.text = f"Indexing sessions, once: {done:,} of {count:,}  {bar(done / count, 16).replace(' ', '·')}"


def progress_for(page: Page) -> Progress:
    """Returns the progress report for a background job of `page`. It stops the job once that is cancelled."""
    due = time.monotonic() + _SECONDS_BETWEEN

    def report(done: int, count: int) -> None:
        nonlocal due
        if get_current_worker().is_cancelled:
            raise CtxvetError("the reading was stopped")
        if count and time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN
            page.post_message(Progressed(done, count))

    return report


def open_at_end(workspace: Workspace, name: str) -> OpenSession:
    opened = OpenSession.at_path(workspace, name)
    opened.glance()
    return opened


def inspect_at(page: Page, workspace: Workspace, session: SessionRef, place: Place) -> None:

    def inspect(opened: OpenSession) -> None:
        page.open_unless_left(InspectorScreen(opened, at=place))

    page.background("open", lambda: open_at_end(workspace, str(session)), inspect)
