"""What every screen shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from textual import events
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.worker import get_current_worker

from ctxvet.errors import CtxvetError, describe
from ctxvet.text import printable

Value = TypeVar("Value")


def _complain(node: MessagePump, message: str) -> None:
    node.app.notify(printable(message[:1].upper() + message[1:]), severity="error", markup=False, timeout=8)


@contextmanager
def failures_shown(node: MessagePump) -> Iterator[None]:
    """A file that is damaged, gone or read-only is a message, never the end of the app."""
    try:
        yield
    except (CtxvetError, OSError) as error:
        _complain(node, describe(error))


class Stacked(Screen[Value]):
    answered: Callable[[Value | None], object] | None = None

    async def on_event(self, event: events.Event) -> None:
        """A screen that opens while the app quits gets no widgets, so there is nothing to set up."""
        if self.app.return_code is None or not isinstance(event, events.Mount | events.Resize):
            await super().on_event(event)

    def dismiss(self, result: Value | None = None) -> AwaitComplete:
        """Only from the top. Textual would close whichever screen is there, such as on a key pressed twice."""
        if not self.is_active or self.app.return_code is not None:  # nor is an answer acted on while quitting
            return AwaitComplete()
        closing = super().dismiss(result)
        if self.answered:  # at once, so that no key comes between an answer and what follows from it
            with failures_shown(self):
                self.answered(result)
        return closing


class Page(Stacked[Any]):
    """A full screen. Its bindings' descriptions are its help and its command palette."""

    HELP_TEXT: ClassVar[str] = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "app.help", "Help"),
        Binding("escape", "back", "Back"),
        Binding("q", "leave", "Leave this screen"),
    ]

    class Finished(Message, bubble=False):
        def __init__(self, deliver: Callable[[], object]) -> None:
            super().__init__()
            self.deliver = deliver

    class Farewell(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def background(
        self,
        group: str,
        job: Callable[[], Value],
        then: Callable[[Value], object],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Run `job` in a thread, and `then` on the screen. A newer job of the same group supersedes it."""

        def run() -> None:
            worker = get_current_worker()
            if worker.is_cancelled:
                return
            try:
                value = job()
            except (CtxvetError, OSError) as error:
                message = describe(error)
                self.post_message(self.Finished(lambda: worker.is_cancelled or (failed or self.complain)(message)))
            else:
                self.post_message(self.Finished(lambda: worker.is_cancelled or then(value)))

        self.run_worker(run, group=group, exclusive=True, thread=True)

    def on_leaving(self, text: str) -> None:
        """Have `text` printed when the app ends, for a terminal with no clipboard."""
        self.app.post_message(self.Farewell(text))

    def on_page_finished(self, message: Finished) -> None:
        with failures_shown(self):
            message.deliver()

    def open_unless_left(self, screen: Screen[Any]) -> None:
        """For what took a moment to prepare: the person may be somewhere else by now."""
        if self.is_active:
            self.app.push_screen(screen)

    def tell(self, message: str) -> None:
        self.notify(printable(message), markup=False, timeout=4)

    def complain(self, message: str) -> None:
        _complain(self, message)

    def action_back(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.dismiss()

    def action_leave(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.dismiss()
        else:
            self.app.exit()
