"""The application: themes, help and the first screen."""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.theme import Theme

from .. import styles
from ..errors import CtxvetError, describe
from ..text import printable
from ..workflow.opened import Opened
from ..workflow.workspace import Workspace
from .base import Page

if TYPE_CHECKING:
    from ..workflow.demo import Demo
    from .tour import Tour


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
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (130, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+t", "toggle_shade", "Switch between dark and light"),
        Binding("t", "tour", "Take the tour, or end it"),
        Binding("n", "tour_step", "The tour's next step"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        opened: Opened | None,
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
        from .inspector.screen import InspectorScreen

        return InspectorScreen(self.opened, self.demo)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        from .help import described_bindings

        for keys, binding in described_bindings(screen, own_only=True):
            yield SystemCommand(binding.description, keys, partial(screen.run_action, binding.action))
        yield SystemCommand("Theme", "Choose another", self.action_change_theme)
        yield SystemCommand("Quit", "ctrl+q", self.action_quit)

    async def run_action(self, *arguments: Any, **named: Any) -> bool:
        """A failure in a key's action is a message, never the end of the app."""
        try:
            return await super().run_action(*arguments, **named)
        except (CtxvetError, OSError) as error:
            self.notify(printable(describe(error)), severity="error", markup=False)
            return True

    def on_mount(self) -> None:
        if self._starts_with_tour:
            self.call_after_refresh(self.action_tour)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "tour":
            return self.tour is not None or getattr(self.screen, "demo", None) is not None
        return action != "tour_step" or self.tour is not None

    async def action_tour(self) -> None:
        from .inspector.screen import InspectorScreen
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
        self.farewell.append(message.text)

    def action_help(self) -> None:
        from .help import HelpScreen

        if isinstance(self.screen, Page) and not isinstance(self.screen, HelpScreen):
            self.push_screen(HelpScreen(self.screen))

    def action_toggle_shade(self) -> None:
        self.theme = _THEMES[self.current_theme.dark].name


def run(workspace: Workspace, opened: Opened | None, demo: "Demo | None" = None, tour: bool = False) -> None:
    # Threads that read the file would otherwise keep the screen waiting 5 ms at each turn.
    sys.setswitchinterval(0.0005)
    app = CtxvetApp(workspace, opened, demo, tour)
    app.run()
    for line in app.farewell:
        print(printable(line))
    if app.return_code:
        sys.exit(app.return_code)
