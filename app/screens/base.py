"""What every screen shares: leaving, asking, background work, failures and messages to the person."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import pyperclip
from textual import events
from textual.app import App
from textual.await_complete import AwaitComplete
from textual.binding import BindingType
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from textual.worker import Worker, WorkerState, get_current_worker

from ctxvet.errors import CtxvetError, describe
from ctxvet.store import debug_log
from ctxvet.text import printable
from ctxvet.widgets.keybar import bind
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.open_session import OpenSession

from .keymap import key_of

Value = TypeVar("Value")
Failed = Callable[[str], object]


def explain(error: BaseException) -> str:
    """Logs an error, and returns it in words for the person."""
    if isinstance(error, CtxvetError | OSError):
        debug_log.logger().warning("shown to the person", exc_info=error)
        return describe(error)
    return debug_log.report_unexpected(error)


def complain(node: App[Any] | Widget, message: str) -> None:
    """Shows an error. Any thread may call it."""
    node.notify(printable(message[:1].upper() + message[1:]), severity="error", markup=False, timeout=8)


@contextmanager
def failures_shown(node: App[Any] | Widget) -> Iterator[None]:
    """Turns a failure into a message, so that it never ends the app and the draft in it."""
    try:
        yield
    except Exception as error:
        complain(node, explain(error))


class SafeScreen(Screen[Value]):
    """A screen that is safe under keys that come faster than it opens and closes."""

    answered: Callable[[Value | None], object] | None = None

    async def on_event(self, event: events.Event) -> None:
        """A screen that opens while the app quits gets no widgets, so there is nothing to set up."""
        if self.app.return_code is None or not isinstance(event, events.Mount | events.Resize):
            await super().on_event(event)

    def on_compose(self) -> None:
        """Sets the classes for the terminal's size, which Textual does only after a first layout without them."""
        scales = (self.app.HORIZONTAL_BREAKPOINTS or [], self.app.VERTICAL_BREAKPOINTS or [])
        for cells, breakpoints in zip(self.app.size, scales, strict=True):
            self.add_class(*[name for least, name in breakpoints if least <= cells][-1:])

    def dismiss(self, result: Value | None = None) -> AwaitComplete:
        """Closes the screen if it is on top. Textual would close any, such as on a key that is pressed twice."""
        if not self.is_active or self.app.return_code is not None:  # Nor is an answer acted on while quitting.
            return AwaitComplete()
        closing = super().dismiss(result)
        if self.answered:
            with failures_shown(self.app):
                self.answered(result)
        return closing


class _Job(NamedTuple):
    """A worker, and what waits for it."""

    worker: Worker[Any]
    then: Callable[[Any], object]
    failed: Failed


class Page(SafeScreen[Any]):
    """A full screen."""

    HELP_TEXT: ClassVar[str] = ""
    demo: Demo | None = None  # A page that shows a sample has it, and the lesson can start from there.
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("app.back", "escape", "Back", "back"),
        bind("app.help", "question_mark", "Help and glossary", "help", action="app.help"),
        bind("app.leave", "q", "Leave this screen"),
    ]

    @dataclass
    class PrintOnExit(Message):
        """Asks the app to print a line when it ends, in place of any earlier one about the same subject."""

        text: str
        subject: str

    @dataclass
    class Raised(Message):
        """The page has come to the top."""

        page: "Page"

    @dataclass
    class Inspect(Message):
        """Asks the app to open a session in the inspector."""

        opened: OpenSession
        demo: Demo | None

    def __init__(self) -> None:
        super().__init__()
        self._jobs: dict[str, _Job] = {}

    def on_screen_resume(self) -> None:
        self.app.post_message(self.Raised(self))

    def background(
        self, group: str, job: Callable[[], Value], then: Callable[[Value], object], failed: Failed | None = None
    ) -> None:
        """Runs `job` in a thread, and `then` on the screen. It supersedes the last job of its group.

        Any error is logged, and then shown, or handed to `failed` as a sentence.
        """

        def run() -> Value | None:
            return None if get_current_worker().is_cancelled else job()

        worker = self.run_worker(run, group, group, exclusive=True, thread=True, exit_on_error=False)
        self._jobs[group] = _Job(worker, then, failed or self.complain)

    def background_async(
        self,
        group: str,
        job: Callable[[], Awaitable[Value]],
        then: Callable[[Value], object],
        failed: Failed | None = None,
    ) -> None:
        """Does as `background` does, for an async function. Cancelling it stops it at once."""
        worker = self.run_worker(job, group, group, exclusive=True, exit_on_error=False)
        self._jobs[group] = _Job(worker, then, failed or self.complain)

    def cancel(self, group: str) -> None:
        """Nothing comes of the group's job, even if it has just ended."""
        if job := self._jobs.pop(group, None):
            job.worker.cancel()

    @property
    def is_typing(self) -> bool:
        return self.focused is not None and self.focused.check_consume_key("n", "n")

    @property
    def is_working(self) -> bool:
        return bool(self._jobs)

    def on_worker_state_changed(self, message: Worker.StateChanged) -> None:
        worker = message.worker
        job = self._jobs.get(worker.group)
        if job is None or job.worker is not worker or message.state in (WorkerState.PENDING, WorkerState.RUNNING):
            return
        del self._jobs[worker.group]
        with failures_shown(self):
            if message.state is WorkerState.SUCCESS and not worker.is_cancelled:
                job.then(worker.result)
            elif message.state is WorkerState.ERROR and worker.error:
                job.failed(explain(worker.error))

    def ask(self, dialog: SafeScreen[Value], answered: Callable[[Value | None], object]) -> Awaitable[None]:
        """Unlike a callback of `push_screen`, `answered` runs before the next key is handled."""
        dialog.answered = answered
        return self.app.push_screen(dialog)

    def open_unless_left(self, screen: Screen[Any]) -> None:
        """Opens a screen that took a moment to prepare, unless the person is somewhere else by now."""
        if self.is_active:
            self.app.push_screen(screen)

    def inspect(self, opened: OpenSession, demo: Demo | None = None) -> None:
        self.app.post_message(self.Inspect(opened, demo))

    def key(self, id: str) -> str:
        """Returns the key of a binding as the person has mapped it, for a sentence that names it."""
        return key_of(self.app, id)

    def print_on_exit(self, text: str, subject: str = "") -> None:
        self.app.post_message(self.PrintOnExit(text, subject or text))

    def copy(self, text: str) -> None:
        """Copies through the system's clipboard, and through the terminal's, which also works over SSH."""

        def to_system() -> str:
            try:
                pyperclip.copy(text)
            except (pyperclip.PyperclipException, OSError, UnicodeError):
                return "No system clipboard was found. The text went to the terminal's, if it has one."
            return "Copied."

        self.app.copy_to_clipboard(text)
        self.background("clipboard", to_system, self.tell)

    def tell(self, message: str) -> None:
        self.notify(printable(message), markup=False, timeout=4)

    def complain(self, message: str) -> None:
        complain(self, message)

    def action_back(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.dismiss()

    def action_leave(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.dismiss()
        else:
            self.app.exit()
