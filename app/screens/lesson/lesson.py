"""Leads through the steps."""

import re
from typing import Any
from weakref import WeakKeyDictionary

from textual.content import Content
from textual.geometry import Size
from textual.screen import Screen

from ctxvet.screens.base import Page
from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.lines import Line, wrap

from .facts import LessonFacts
from .steps import STEPS

_PLACEHOLDER = re.compile(r"(\{\w+\}|\[[\w.]+\]|`[^`]+`)")
_WIDEST = 130


class Coach(Canvas):
    """The lesson's panel, at the foot of whichever screen is on top. It is as tall as its text."""

    def __init__(self) -> None:
        super().__init__(id="coach")
        self._text: Line = []

    def say(self, title: str, text: Line, keys: str) -> None:
        self._text, self.border_title, self.border_subtitle = text, Content(title), Content(keys)
        self.show(lambda width, height: wrap(text, min(width, _WIDEST)))
        self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(wrap(self._text, min(width, _WIDEST)))


class Lesson:
    """Each step opens its own screen over `home`, so that it is right whatever the learner did in the last one."""

    def __init__(self, home: Page, facts: LessonFacts) -> None:
        self.home, self._app, self._facts = home, home.app, facts
        self.number = 0
        self._shown: int | None = None
        self._is_done = False
        self._coaches: WeakKeyDictionary[Screen[Any], Coach] = WeakKeyDictionary()

    async def show_step(self) -> None:
        if self._shown != self.number:
            self._shown, self._is_done = self.number, False
            await self._go_home()
            await self._app.push_screen(STEPS[self._shown].screen(self._facts))

    async def end(self) -> None:
        await self._go_home()
        for screen in self._app.screen_stack:
            if coach := self._coaches.pop(screen, None):
                screen.remove_class("teaching")
                await coach.remove()

    async def _go_home(self) -> None:
        while self.home in self._app.screen_stack[:-1]:
            await self._app.pop_screen()

    @property
    def is_last(self) -> bool:
        return self.number == len(STEPS) - 1

    def follow(self, page: Page) -> None:
        """Speaks on the page that is now on top."""
        step = STEPS[self.number]
        self._is_done = self._is_done or bool(step.exercise and step.exercise.is_done(self._facts, page))
        if page not in self._coaches:
            self._coaches[page] = Coach()
            page.add_class("teaching").mount(self._coaches[page])
        text = step.exercise.afterwards if step.exercise and self._is_done else step.text
        title = f"{'✓ ' * self._is_done}Lesson {self.number + 1} of {len(STEPS)}: {step.title}"
        key = self.home.key
        onward = f"{key('app.next_step')} {'finish' if self.is_last else 'next'}"
        keys = f"{onward} · {key('app.previous_step')} back · {key('app.end_lesson')} end"
        self._coaches[page].say(title, self._filled(text), keys)

    def _filled(self, text: str) -> Line:
        line: Line = []
        for part in _PLACEHOLDER.split(text):
            if part.startswith("{"):
                line.append((self._facts.figures[part[1:-1]], "bold"))
            elif part.startswith("["):
                line.append((self.home.key(part[1:-1]), "bold accent"))
            else:
                line.append((part.strip("`"), "sand" if part.startswith("`") else ""))
        return line
