"""The replay and the comparison, driven by keys. Playback is ticked by hand, never by the clock."""

from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxvet.sample_sessions import FOLDER
from ctxvet.screens import replay
from ctxvet.screens.app import CtxvetApp
from ctxvet.screens.base import Page
from ctxvet.screens.compare import CompareScreen
from ctxvet.screens.replay import ReplayScreen
from ctxvet.widgets.chart import Series
from ctxvet.widgets.curves import Curve, draw_curves, draw_playhead, index_at
from ctxvet.widgets.gauge import Mark
from ctxvet.widgets.lines import width_of
from ctxvet.workflow.compact import model_drafts
from ctxvet.workflow.replay.simulator import ReplayOptions
from tests.support.builder import Builder


class BareApp(CtxvetApp):
    def get_default_screen(self):
        return Page()


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        await self.pilot.press(*keys)
        for _ in range(3):  # one worker's result may start the next
            await self.pilot.pause()
            while any(not worker.is_finished for worker in self.app.workers):
                await self.pilot.pause(0.01)
        await self.pilot.pause()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@pytest.fixture
def replaying(open_path, monkeypatch):
    start = ReplayScreen.set_interval
    monkeypatch.setattr(
        ReplayScreen, "set_interval", lambda self, interval, tick, **how: start(self, 10**6, tick, **how)
    )

    @asynccontextmanager
    async def run(path=FOLDER / "ratelimit.jsonl", size=(80, 24)):
        opened = open_path(path)
        async with BareApp(opened.workspace, opened).run_test(size=size) as pilot:
            await pilot.app.push_screen(screen := ReplayScreen(opened))
            await (driver := Driver(pilot)).press()
            yield driver, screen

    return run


async def test_stepping_and_events(replaying):
    async with replaying() as (driver, screen):
        assert "call 1 of 60" in driver.text and "Space plays" in driver.text
        await driver.press("right", "right", "left")
        assert "call 2 of 60" in driver.text
        await driver.press("end", "N")
        assert "call 49 of 60" in driver.text and "recorded summary" in driver.text
        await driver.press("home")
        assert "recorded summary" not in driver.text
        await driver.pilot.click("#replay-chart", offset=(78, 1))
        assert "the next request" in driver.text
        await driver.press("escape")
        assert driver.app.screen is not screen


async def test_playback_keeps_its_speed_rests_on_an_event_and_ends(replaying):
    async with replaying() as (driver, screen):
        await driver.press("space")
        for _ in range(replay._TICKS):
            screen.tick()
        assert screen.position == screen.speed == 4
        await driver.press("space")
        for _ in range(replay._TICKS):
            screen.tick()
        assert screen.position == 4
        await driver.press(*"+" * 6, "space")
        for _ in range(3):  # 48 calls at this speed
            screen.tick()
        assert screen.position == next(i for i, frame in enumerate(screen.run.frames) if frame.events)
        for _ in range(100):
            screen.tick()
        assert (screen.position, screen.playing) == (60, False)


async def test_knobs_change_the_whole_curve(replaying):
    async with replaying(FOLDER / "checkout.jsonl") as (driver, screen):
        await driver.press("p", "up", "up", "enter")
        await driver.press()
        assert screen.run.policy.name == "claude-code"
        assert "needs no summary" in driver.text and not screen.run.summary_calls
        await driver.press("w")
        assert "of 150,000" in driver.text and screen.run.summary_calls
        await driver.press("t", "t")
        assert "threshold 105k" in driver.text and max(call.input for call in screen.run.calls) < 105_000
        await driver.press("f", "f", "f")
        await driver.press("end")
        assert "BREAKER OPEN" in driver.text and not screen.run.summary_calls
        await driver.press("0")
        assert "of 200,000" in driver.text and "BREAKER" not in driver.text


@pytest.mark.parametrize("size", [(80, 24), (200, 60)])
async def test_compare_shows_every_policy_and_hands_one_back(replaying, size):
    async with replaying(size=size) as (driver, screen):
        await driver.press("c")
        assert isinstance(driver.app.screen, CompareScreen)
        shown = (*screen.simulator.policies, "recorded", "rules kept", "2 lost", "assumed", "real summary")
        assert [text for text in shown if text not in driver.text] == []
        await driver.press("down", "down", "down", "w")
        await driver.press("enter")
        assert (driver.app.screen, screen.run.policy.name, screen.knobs) == (
            screen,
            "minimal",
            ReplayOptions(150_000),
        )


async def test_a_model_is_called_only_after_its_quote_is_accepted(replaying, monkeypatch):
    asked = []

    async def summarize(request, on_text):
        asked.append(request)
        return "## Current Work\n- Nothing of note."

    monkeypatch.setitem(model_drafts._ROUTES, "api", (summarize, "the API"))
    async with replaying(FOLDER / "checkout.jsonl") as (driver, _):
        await driver.press("c")
        await driver.press("m")
        assert "This sends" in driver.text
        await driver.press("escape")
        assert not asked and "not measured" in driver.text
        await driver.press("m")
        await driver.press("a")
        assert asked and "not measured" not in driver.text and "lost" in driver.text


async def test_a_session_without_calls_and_a_tiny_terminal(replaying, tmp_path):
    session = Builder()
    session.user("[bold]Hello[/]")
    async with replaying(session.write(tmp_path)) as (driver, _):
        await driver.press(*"nNwtf0pc+", "space", "end")
        assert "Nothing to replay" in driver.text
    session.reply("Hi.")
    async with replaying(session.write(tmp_path), size=(20, 6)) as (driver, _):
        await driver.press("end", "c")
        assert driver.app.screen.comparison


values = st.lists(st.integers(0, 10**6), min_size=1, max_size=300)


@given(values, st.integers(1, 120), st.data())
def test_the_playhead_is_always_drawn_and_a_click_finds_it(values, width, data):
    cursor = data.draw(st.integers(0, len(values) - 1))
    rows = draw_playhead(Series(values, 1000, cursor=cursor), width, 5)
    assert [width_of(row) for row in rows] == [width] * 5
    column = "".join(text for text, _ in rows[-1]).index("▲")
    assert abs(index_at(column, len(values), width) - cursor) <= len(values) // width + 1


@given(st.lists(values, min_size=1, max_size=8), st.integers(1, 12))
def test_every_curve_carries_its_sign(series, height):
    curves = [Curve(found, "abcdefgh"[index], "ok") for index, found in enumerate(series)]
    rows = draw_curves(curves, [Mark(500_000, "500", "warn")], 900_000, 60, height, focus=0)
    assert [width_of(row) for row in rows] == [60] * height
    assert {curve.sign for curve in curves} <= {text for row in rows for run, _ in row for text in run}
