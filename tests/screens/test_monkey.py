"""Seeded random keys, clicks and mishaps on every screen. CTXVET_TEST_MONKEYS sets how many seeds run."""

import asyncio
import os
import random

import pytest
from textual import events

from ctxvet.sample_sessions import NAMES
from ctxvet.screens.board.screen import BoardScreen
from ctxvet.screens.review import verdicts
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.sessions.demo import Demo
from tests.support.builder import Builder, filler
from tests.support.driving import driving

SEEDS = range(*map(int, os.environ.get("CTXVET_TEST_MONKEYS", "3").split(":")))
STEPS = 60
# Without E and #, which start an editor and a request; no model can be reached in a test.
KEYS = [
    *"mcaayyOoxeguUipwWtTfFsdLBrMhnNbzSC$012345[]{}+-/?! ",
    *["enter", "escape"] * 5,
    *["up", "down", "tab"] * 2,
    *("shift+up", "shift+down", "home", "end", "pageup", "left", "right", "backspace", "ctrl+t", "ctrl+p", "宽"),
]
ERRANDS = [
    "c a y",
    "m a y",
    "m a y y",
    "c e x escape a",
    "c g enter",
    "h u y",
    "M e x",
    "r c",
    "h down enter",
    "C n w enter",
    "C N i",
    "f a y",
    "2 enter",
    "c tab enter",
    "c space space u a y",
    "ctrl+p a enter",
    "ctrl+r a y",
    "ctrl+u enter",
    "ctrl+d t",
]
SIZES = [(80, 24), (200, 60), (20, 6), (1, 1), (45, 12), (131, 37)]


def session():
    built = Builder()
    built.user("Tidy the 解析器. Never touch the lexer.")
    built.reads(3)
    built.compact("A summary.")
    built.user("Always run the tests.")
    built.reads(8, lines=150, thinking=200)
    built.tool("Bash", filler(20), failed=True, command="pytest")
    built.reply("The parser is tidy.")
    return built


class Monkey:
    def __init__(self, seed, folder, open_path):
        self.random, self.built = random.Random(seed), session()
        self.path = self.built.write(folder)
        self.opened = open_path(self.path)
        self.notes, self.errands = self.opened.notes, ERRANDS

    def keys(self):
        """As a terminal sends them: with no wait for the last to be handled."""
        errand = self.random.random() < 0.25
        return (
            self.random.choice(self.errands).split()
            if errand
            else self.random.choices(KEYS, k=self.random.randint(1, 4))
        )

    def click(self, app):
        x, y = (self.random.randrange(max(side, 1)) for side in app.size)
        for kind in (events.MouseDown, events.MouseUp) * self.random.randint(1, 2):
            app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))

    def grow(self):
        self.built.reads(1)
        self.built.write(self.path.parent)

    def truncate(self):
        content = self.built.text().encode()
        self.path.write_bytes(content[: self.random.choice([0, self.random.randrange(len(content))])])

    def delete(self):
        self.path.unlink(missing_ok=True)

    def damage(self):
        name = self.random.choice(["pins.json", "memory.md", "drafted.json"])
        if not self.notes.folder.is_file():
            self.notes.folder.mkdir(parents=True, exist_ok=True)
            (self.notes.folder / name).write_bytes(b"\xff{")

    def block(self):
        """A file in the folder's place refuses writes, also to root."""
        if self.notes.folder.is_dir():
            self.notes.folder.rename(self.notes.folder.with_name(str(self.random.random())))
            self.notes.folder.touch()

    def mend(self):
        self.path.write_text(self.built.text())
        for path in (self.notes.folder, *map(self.notes.folder.joinpath, ["pins.json", "memory.md", "drafted.json"])):
            if path.is_file():
                path.unlink(missing_ok=True)

    async def play(self, driver):
        app = driver.app
        mishaps = [self.grow, self.grow, self.truncate, self.delete, self.damage, self.block, *[self.mend] * 4]
        for _ in range(STEPS):
            roll, pause = self.random.random(), self.random.choice([0, 0, 0.01, 0.08])
            if roll < 0.1:
                self.random.choice(mishaps)()
            elif roll < 0.15:
                await driver.pilot.resize_terminal(*self.random.choice(SIZES))
            elif roll < 0.3:
                self.click(app)
            else:
                for key in self.keys():
                    if key != "escape" or not isinstance(app.screen, BoardScreen):  # there it quits
                        driver.send(key)
                    await asyncio.sleep(pause)
            await asyncio.sleep(pause)
            if app.return_code is not None:
                break
        driver.send("ctrl+q")
        async with asyncio.timeout(60):  # only an app that hangs waits this long
            while app.return_code is None:
                await asyncio.sleep(0.02)


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_app_neither_fails_nor_approves_what_it_does_not_show(seed, projects, open_path, monkeypatch):
    monkey = Monkey(seed, projects, open_path)

    def approve_what_is_shown(opened, draft, **options):
        *_, shown, busy = driver.app.screen_stack
        assert (shown.state.checked.review.draft, shown.state.editing, type(busy).__name__) == (draft, False, "Busy")
        return approve_draft(opened, draft, **options)

    monkeypatch.setattr(verdicts, "approve_draft", approve_what_is_shown)
    from_board = seed % 3 == 2
    async with driving(
        None if from_board else monkey.opened, SIZES[seed % 2], None, monkey.opened.workspace, notices=True
    ) as driver:
        await monkey.play(driver)
    assert not driver.app.return_code


@pytest.mark.parametrize("seed", SEEDS[::3])
async def test_the_lesson_does_not_fail_either(seed, projects, open_path):
    monkey = Monkey(seed, projects, open_path)
    monkey.errands = [*ERRANDS, *["n", "n n n", "b", "t t"] * 6]
    with Demo() as demo:
        async with driving(demo.open(NAMES[0]), SIZES[seed % 2], demo, notices=True) as driver:
            await driver.press("t", until="Lesson 1 of")
            await monkey.play(driver)
    assert not driver.app.return_code
