"""What every screen shares."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen
from textual.worker import get_current_worker

from ..errors import CtxvetError, describe
from ..text import printable

Value = TypeVar("Value")


class Page(Screen[Any]):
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
        message.deliver()

    def tell(self, message: str) -> None:
        self.notify(printable(message), markup=False, timeout=4)

    def complain(self, message: str) -> None:
        self.notify(printable(message[:1].upper() + message[1:]), severity="error", markup=False, timeout=8)

    def action_back(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.dismiss()

    def action_leave(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.dismiss()
        else:
            self.app.exit()
