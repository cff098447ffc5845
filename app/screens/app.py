"""The application: themes, help and the first screen."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.theme import Theme

from ctxvet import styles
from ctxvet.errors import CtxvetError
from ctxvet.text import printable
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .base import Page, failures_shown

if TYPE_CHECKING:
    from ctxvet.workflow.sessions.demo import Demo

    from .dialogs import Busy
    from .tour import Tour

_GRACE_SECONDS = 1


def _theme(name: str, dark: bool, background: str, surface: str, text: str, primary: str, edge: str) -> Theme:
    scrollbar = {
        "scrollbar": edge,
        "scrollbar-background": background,
        "scrollbar-background-hover": background,
    }
    return Theme(
        name,
        primary,
        warning="#f0c05a" if dark else "#9a6400",
        foreground=text,
        background=background,
        surface=surface,
        panel=surface,
        dark=dark,
        variables={"border-blurred": edge} | scrollbar,
    )


_THEMES = (
    _theme("ctxvet-dark", True, "#14161f", "#1e2230", "#d5daea", "#7aa2f7", "#363d52"),
    _theme("ctxvet-light", False, "#fbfbfd", "#eceff6", "#232838", "#2a5bd7", "#c3c9d8"),
)


class CtxvetApp(App[None]):
    TITLE = "ctxvet"
    CSS_PATH = sorted(Path(styles.__file__).parent.glob("*.tcss"))
    HORIZONTAL_BREAKPOINTS = [(0, "slim"), (70, "narrow"), (130, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "low"), (21, "short"), (36, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+t", "toggle_shade", "Switch between dark and light"),
        Binding("t", "tour", "Take the tour, or end it"),
        Binding("n", "tour_step", "The tour's next step"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        opened: OpenSession | None,
        demo: "Demo | None" = None,
        tour: bool = False,
    ) -> None:
        super().__init__()
        self.workspace, self.opened, self.demo = workspace, opened, demo
        self._starts_with_tour = tour
        self.tour: Tour | None = None
        self.farewell: list[str] = []
        for theme in _THEMES:
            self.register_theme(theme)
        if workspace.settings.theme not in self.available_themes:
            raise CtxvetError(f"`theme` in the config must be one of {', '.join(sorted(self.available_themes))}")
        self.theme = workspace.settings.theme

    def get_default_screen(self) -> Screen[Any]:
        if self.opened is None:
            from .picker import PickerScreen

            return PickerScreen(self.workspace)
        from ctxvet.screens.inspector.screen import InspectorScreen

        return InspectorScreen(self.opened, self.demo)

    async def run_action(self, *arguments: Any, **named: Any) -> bool:
        with failures_shown(self):
            return await super().run_action(*arguments, **named)
        return True

    def push_screen(self, screen: Any, callback: Callable[[Any], Any] | None = None, *more: Any, **named: Any) -> Any:
        screen.answered = callback
        return super().push_screen(screen, None, *more, **named)

    @property
    def _busy(self) -> "Busy | None":
        from .dialogs import Busy

        return self.screen if isinstance(self.screen, Busy) else None

    async def action_quit(self) -> None:
        if busy := self._busy:
            busy.then_quit = True
        else:
            self.exit()

    async def action_command_palette(self) -> None:  # type: ignore[override]
        from .commands import Commands

        if isinstance(self.screen, Page):
            await self.push_screen(Commands(self.screen), lambda command: command and self.call_later(command.run))

    def on_mount(self) -> None:
        if self._starts_with_tour:
            self.call_after_refresh(self.action_tour)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "tour":
            return self.tour is not None or getattr(self.screen, "demo", None) is not None
        return action != "tour_step" or self.tour is not None

    async def action_tour(self) -> None:
        from ctxvet.screens.inspector.screen import InspectorScreen

        from .tour import Tour

        if self.tour:
            tour, self.tour = self.tour, None
            await tour.clear()
        elif isinstance(self.screen, InspectorScreen) and self.screen.demo:
            self.tour = Tour(self.screen, self.screen.demo)
            await self.action_tour_step()

    async def action_tour_step(self) -> None:
        if self.tour and not await self.tour.advance():
            self.tour = None

    def on_page_farewell(self, message: Page.Farewell) -> None:
        if message.text not in self.farewell:
            self.farewell.append(message.text)

    def action_help(self) -> None:
        from .help import HelpScreen

        if isinstance(self.screen, Page) and not isinstance(self.screen, HelpScreen):
            self.push_screen(HelpScreen(self.screen))

    def action_toggle_shade(self) -> None:
        self.theme = _THEMES[self.current_theme.dark].name


def run(workspace: Workspace, opened: OpenSession | None, demo: "Demo | None" = None, tour: bool = False) -> None:
    # Threads that read the file would otherwise keep the screen waiting 5 ms at each turn.
    sys.setswitchinterval(0.0005)
    app = CtxvetApp(workspace, opened, demo, tour)
    loop = asyncio.new_event_loop()  # Textual's own would wait for every thread
    app.run(loop=loop)
    if cancelled := asyncio.all_tasks(loop):  # such as a model draft, which has a process to end
        loop.run_until_complete(asyncio.wait(cancelled, timeout=_GRACE_SECONDS))
    for line in app.farewell:
        print(printable(line), flush=True)
    # A thread that still reads a huge file cannot be interrupted, and nobody wants its result now.
    deadline = threading.Timer(_GRACE_SECONDS, os._exit, [app.return_code or 0])
    deadline.daemon = True
    deadline.start()
    if app.return_code:
        sys.exit(app.return_code)
