"""The application: themes, help and the first screen."""

import asyncio
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.theme import Theme

from ctxvet import styles
from ctxvet.errors import CtxvetError
from ctxvet.text import printable
from ctxvet.widgets.keybar import bind
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .base import Page, failures_shown
from .dialogs import Busy
from .help import HelpScreen
from .inspector.screen import InspectorScreen
from .keymap import checked_keymap, key_of
from .palette import Palette

if TYPE_CHECKING:
    from .lesson.lesson import Lesson

_GRACE_SECONDS = 1


def _edges(edge: str, background: str) -> dict[str, str]:
    return {
        "border-blurred": edge,
        "scrollbar": edge,
        "scrollbar-background": background,
        "scrollbar-background-hover": background,
    }


DARK = Theme(
    "ctxvet-dark",
    primary="#7aa2f7",
    success="#8fd17a",
    warning="#f0c05a",
    error="#f7768e",
    foreground="#d5daea",
    background="#14161f",
    surface="#1e2230",
    panel="#1e2230",
    dark=True,
    variables=_edges("#363d52", "#14161f"),
)
LIGHT = Theme(
    "ctxvet-light",
    primary="#2a5bd7",
    success="#2c7a2c",
    warning="#9a6400",
    error="#c22a45",
    foreground="#232838",
    background="#fbfbfd",
    surface="#eceff6",
    panel="#eceff6",
    dark=False,
    variables=_edges("#c3c9d8", "#fbfbfd"),
)


class CtxvetApp(App[None]):
    """Opens on a session's inspector, or on the board of all sessions."""

    TITLE = "ctxvet"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False  # No pane has selectable text, and Textual fails to select in a notice that is closing.
    CSS_PATH = sorted(Path(styles.__file__).parent.glob("*.tcss"))
    HORIZONTAL_BREAKPOINTS = [(0, "slim"), (70, "narrow"), (130, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "low"), (21, "short"), (36, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("app.lesson", "t", "Take the ten-minute lesson", "lesson"),
        bind("app.next_step", "n", "The lesson's next step", action="step(1)", priority=True),
        bind("app.previous_step", "b", "The lesson's previous step", action="step(-1)", priority=True),
        bind("app.end_lesson", "t", "End the lesson", priority=True),
        bind("app.palette", "ctrl+p", "Find any command by name", priority=True),
        bind("app.shade", "ctrl+t", "Switch between dark and light"),
        bind("app.quit", "ctrl+q", "Quit", priority=True),
    ]

    def __init__(
        self,
        workspace: Workspace,
        opened: OpenSession | None,
        demo: Demo | None = None,
        lesson: bool = False,
        follows_latest: bool = False,
    ) -> None:
        super().__init__()
        self.workspace, self.opened, self.demo = workspace, opened, demo
        self._starts_with_lesson, self._follows_latest = lesson, follows_latest
        self.lesson: Lesson | None = None
        self._exit_lines: dict[str, str] = {}  # The keys are their subjects.
        self.terminated = False
        self.crash: Exception | None = None
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        if workspace.settings.theme not in self.available_themes:
            raise CtxvetError(f"`theme` in the config must be one of {', '.join(sorted(self.available_themes))}")
        self.theme = self._styled_theme = workspace.settings.theme
        self.stylesheet.set_variables(self.get_css_variables())
        self.keymap, self._keymap_notices = checked_keymap(workspace.settings.keys)

    def get_default_screen(self) -> Screen[Any]:
        if self.opened is None:
            from .board.screen import BoardScreen

            return BoardScreen(self.workspace)
        return InspectorScreen(self.opened, self.demo, follows_latest=self._follows_latest)

    def refresh_css(self, animate: bool = True) -> None:
        """Setting the first theme would have all styles parsed twice before the first frame."""
        if self.theme != self._styled_theme:
            self._styled_theme = self.theme
            super().refresh_css(animate)

    async def run_action(self, *arguments: Any, **named: Any) -> bool:
        with failures_shown(self):
            return await super().run_action(*arguments, **named)
        return True

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback with every local, and so with text of the session."""
        self.crash = self.crash or error
        super()._handle_exception(error)
        self._exit_renderables.clear()

    @property
    def _busy(self) -> Busy | None:
        return self.screen if isinstance(self.screen, Busy) else None

    async def action_quit(self) -> None:
        if busy := self._busy:
            busy.then_quit = True
        else:
            self.exit()

    def terminate(self) -> None:
        self.terminated = True
        self.call_later(self.action_quit)

    async def action_palette(self) -> None:
        page = self.screen
        assert isinstance(page, Page)
        await page.ask(Palette(page), lambda choice: choice and self.call_later(choice.run))

    def get_key_display(self, binding: Binding) -> str:
        return super().get_key_display(binding).replace("⏎", "enter")

    def on_mount(self) -> None:
        if self.keymap:
            self.set_keymap(self.keymap)
        for notice in self._keymap_notices:
            self.notify(f"[keys] in the config: {notice}", severity="warning", markup=False, timeout=8)
        if self._starts_with_lesson:
            self.call_after_refresh(self.run_action, "lesson")
        elif self.demo:
            self.call_after_refresh(self._introduce_demo)

    def _introduce_demo(self) -> None:
        lesson, replay = key_of(self, "app.lesson"), key_of(self, "inspector.replay")
        hint = f"Press {replay} to watch it fill and be summarised, or {lesson} for a ten-minute lesson."
        self.notify(hint, title="A made-up session", markup=False, timeout=8)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action not in ("palette", "lesson", "step", "end_lesson"):
            return True
        if not self.screen_stack or not isinstance(self.screen, Page):
            return False
        if action == "lesson":
            return self.lesson is None and self.screen.demo is not None
        return action == "palette" or (self.lesson is not None and not self.screen.is_typing)

    def action_lesson(self) -> None:
        home = self.screen
        assert isinstance(home, Page) and home.demo
        demo = home.demo

        def prepare() -> "Lesson":
            from .lesson.facts import facts_of
            from .lesson.lesson import Lesson

            return Lesson(home, facts_of(demo))

        home.background("lesson", prepare, lambda lesson: self.call_later(self._begin_lesson, lesson))

    async def _begin_lesson(self, lesson: "Lesson") -> None:
        if self.lesson is None and lesson.home.is_active:
            self.lesson = lesson
            await lesson.show_step()

    async def action_step(self, direction: int) -> None:
        assert self.lesson
        if direction > 0 and self.lesson.is_last:
            await self.action_end_lesson()
        else:
            self.lesson.number = max(self.lesson.number + direction, 0)
            self.call_later(self._show_step)  # Keys that were typed ahead come first, so skipped steps open no screen.

    async def _show_step(self) -> None:
        if self.lesson and not self._busy:
            await self.lesson.show_step()

    async def action_end_lesson(self) -> None:
        assert self.lesson
        lesson, self.lesson = self.lesson, None
        await lesson.end()

    async def on_page_raised(self, message: Page.Raised) -> None:
        if self.lesson and self.lesson.home not in self.screen_stack:
            await self.action_end_lesson()
        elif self.lesson and message.page.is_active and self.return_code is None:
            with failures_shown(self):
                self.lesson.follow(message.page)

    def on_page_print_on_exit(self, message: Page.PrintOnExit) -> None:
        self._exit_lines[message.subject] = message.text

    @property
    def exit_lines(self) -> list[str]:
        return list(self._exit_lines.values())

    def on_page_inspect(self, message: Page.Inspect) -> None:
        self.push_screen(InspectorScreen(message.opened, message.demo))

    def action_help(self) -> None:
        if isinstance(self.screen, Page) and not isinstance(self.screen, HelpScreen):
            self.push_screen(HelpScreen(self.screen))

    def action_shade(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name


def run(app: CtxvetApp) -> None:
    # Threads that read the file would otherwise keep the screen waiting 5 ms at each turn.
    sys.setswitchinterval(0.0005)
    loop = asyncio.new_event_loop()  # Textual's own would wait for every thread
    # Quitting gives the terminal back as it was, and lets an approval that is being written end.
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(app.terminate))
    app.run(loop=loop)
    if cancelled := asyncio.all_tasks(loop):  # A model draft, say, has a process to end.
        loop.run_until_complete(asyncio.wait(cancelled, timeout=_GRACE_SECONDS))
    for line in app.exit_lines:
        print(printable(line), flush=True)
    code = 128 + signal.SIGTERM if app.terminated else app.return_code or 0
    # A thread that still reads a huge file cannot be interrupted, and nobody wants its result now.
    deadline = threading.Timer(_GRACE_SECONDS, os._exit, [code])
    deadline.daemon = True
    deadline.start()
    if app.crash:
        raise app.crash
    if code:
        sys.exit(code)
