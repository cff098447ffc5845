"""Drives the app by keys, and reads its screen as text."""

import asyncio
import logging
import os
from contextlib import asynccontextmanager, contextmanager
from unittest.mock import patch

from textual.events import Key
from textual.keys import _character_to_key

from ctxvet.screens.app import CtxvetApp
from ctxvet.store.mailbox import Hold, HoldState, Mailbox, Presence

_PATIENCE = float(os.environ.get("CTXVET_TEST_PATIENCE", "60"))  # seconds; only a failing test waits this long
RULE = "Never touch the lexer."  # of the `built` session


def written(source):
    """The sessions that approvals have put beside `source`."""
    return [path for path in source.parent.glob("*.jsonl") if path != source]


def hold(opened):
    """As the gate does while its client waits for the person."""
    mailbox = Mailbox(opened.workspace.data, opened.ref)
    mailbox.put_presence(Presence(str(opened.ref)))
    mailbox.put_hold(Hold("auto", "", HoldState.ASKING))


class Driver:
    def __init__(self, pilot, bugs=()):
        self.pilot, self.app = pilot, pilot.app
        self.bugs = bugs  # a test that expects one takes it out

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def toasts(self):
        return "\n".join(toast.message for toast in self.app._notifications)

    async def until(self, condition):
        """Wait for a text on the screen or in a toast, or for a function to hold."""
        holds = (lambda: condition in self.text + self.toasts) if isinstance(condition, str) else condition
        deadline = asyncio.get_running_loop().time() + _PATIENCE
        while not holds():
            assert asyncio.get_running_loop().time() < deadline, (
                f"{condition!r} never came:\n{self.text}\n{self.toasts}"
            )
            await self.pilot.pause(0.02)

    async def settle(self):
        await self.pilot.pause()
        await self.until(lambda: not any(getattr(screen, "is_working", False) for screen in self.app.screen_stack))
        await self.pilot.pause()

    async def press(self, *keys, until=None):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()
        if until:
            await self.until(until)

    def send(self, *keys):
        """Keys in one burst, as from a paste or a slow link."""
        for key in keys:
            self.app.post_message(Key(_character_to_key(key), key) if len(key) == 1 else Key(key, None))

    async def type(self, text):
        await self.pilot.press(*text)

    async def ready(self):
        """The inspector has read the whole session and studied it."""
        screen = self.app.screen
        await self.until(lambda: screen.is_settled)
        await self.settle()


@contextmanager
def _bugs_raised():
    """The app survives an unexpected error, and logs it. A test must not."""
    logger, bugs = logging.getLogger("ctxvet"), []

    def note(record):
        if record.levelno >= logging.ERROR:
            bugs.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))
        return True

    logger.addFilter(note)  # not a handler, since the debug log replaces those
    try:
        yield bugs
    finally:
        logger.removeFilter(note)
        if bugs:
            raise bugs[0]


@asynccontextmanager
async def driving(opened, size=(160, 48), demo=None, workspace=None, notices=False):
    if opened:
        opened.glance()
    with _bugs_raised() as bugs, patch("pyperclip.copy"):  # The developer's own clipboard is left alone.
        async with CtxvetApp(workspace or opened.workspace, opened, demo).run_test(
            size=size, notifications=notices
        ) as pilot:
            driver = Driver(pilot, bugs)
            await (driver.ready() if opened else driver.settle())
            yield driver
