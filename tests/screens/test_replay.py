"""The replay and the comparison, driven by keys. Playback is ticked by hand, never by the clock."""

from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxvet.sample_sessions import FOLDER, NAMES
from ctxvet.screens.replay import ReplayScreen
from ctxvet.screens.replay import screen as replay
from ctxvet.screens.replay.compare import CompareScreen
from ctxvet.summarizers.models import ApiSummarizer, Completion
from ctxvet.widgets.chart import Series
from ctxvet.widgets.curves import Curve, draw_curves, draw_playhead, index_at
from ctxvet.widgets.gauge import Mark
from ctxvet.widgets.lines import width_of
from ctxvet.workflow.replay.simulator import ReplayOptions
from tests.support.builder import Builder
from tests.support.driving import driving


@pytest.fixture
def replaying(open_path, monkeypatch):
    start = ReplayScreen.set_interval
    monkeypatch.setattr(
        ReplayScreen, "set_interval", lambda self, interval, tick, **how: start(self, 10**6, tick, **how)
    )

    @asynccontextmanager
    async def run(path=FOLDER / "ratelimit.jsonl", size=(80, 24)):
        async with driving(open_path(path), size) as driver:
            await driver.press("r")
            yield driver, driver.app.screen

    return run


async def test_stepping_and_events(replaying):
    async with replaying() as (driver, screen):
        assert "call 1 of 74" in driver.text and "space pause" in driver.text
        await driver.press("right", "right", "left")
        assert "call 2 of 74" in driver.text and "space play" in driver.text
        await driver.press("n", "n")
        assert "call 49 of 74" in driver.text and "recorded summary" in driver.text
        assert "The summary costs ~$" in driver.text
        await driver.press("N")
        assert "recorded summary" not in driver.text
        await driver.pilot.click("#replay-chart", offset=(78, 1))
        await driver.until("the next request")
        await driver.press("escape")
        assert driver.app.screen is not screen


async def test_playback_keeps_its_speed_rests_on_an_event_and_ends(replaying):
    async with replaying() as (driver, screen):
        for _ in range(replay._TICKS):
            screen.tick()
        assert screen.playback.position == screen.playback.speed == 8
        await driver.press("space")
        for _ in range(replay._TICKS):
            screen.tick()
        assert screen.playback.position == 8
        await driver.press(*"+" * 6, "space")
        for _ in range(3):  # 48 calls at this speed
            screen.tick()
        assert screen.playback.position == screen.playback.replay.eventful[0]
        for _ in range(100):
            screen.tick()
        assert (screen.playback.position, screen.playback.playing) == (74, False)


@pytest.mark.parametrize("name", NAMES)
async def test_left_alone_it_plays_a_summary(replaying, name):
    async with replaying(FOLDER / f"{name}.jsonl", (160, 48)) as (driver, screen):
        for _ in range(20 * replay._TICKS):
            screen.tick()
        await driver.until("replaces")


async def test_the_dials_change_the_whole_curve(replaying):
    async with replaying(FOLDER / "checkout.jsonl") as (driver, screen):
        assert "needs no summary in its own window" in driver.text and "of 150,000" in driver.text
        await driver.press("t", "t")
        assert "threshold 105k" in driver.text
        assert max(call.input for call in screen.playback.replay.run.calls) < 105_000
        await driver.press("f", "f", "f", "end")
        assert "BREAKER OPEN" in driver.text and not screen.playback.replay.run.summary_calls
        await driver.press("0")
        assert "of 200,000" in driver.text and "BREAKER" not in driver.text
        await driver.press("p", "home", "enter")
        assert screen.playback.replay.run.policy.name == "none"


@pytest.mark.parametrize("size", [(80, 24), (200, 60)])
async def test_compare_shows_every_policy_and_hands_one_back(replaying, size):
    async with replaying(size=size) as (driver, screen):
        await driver.press("c")
        assert isinstance(driver.app.screen, CompareScreen)
        assert [score.policy for score in driver.app.screen.comparison.scores] == ["recorded", "ctxvet", "checkpoint"]
        assert "minimal" not in driver.text
        await driver.press("a")
        policies = screen.playback.replay.simulator.policies
        shown = (*policies, "recorded", "rules kept", "not verbatim", "assumed", "real summary")
        assert [text for text in shown if text not in driver.text] == []
        await driver.press("home", "down", "down", "down", "down", "w", "enter")
        played = screen.playback.replay
        assert (driver.app.screen, played.run.policy.name, played.options) == (
            screen,
            "minimal",
            ReplayOptions(150_000),
        )


async def test_a_model_is_called_only_after_its_quote_is_accepted(replaying, monkeypatch):
    asked = []

    async def ask(self, request, endpoint, on_text):
        asked.append(request)
        return Completion("## Current Work\n- Nothing of note.", "end_turn")

    monkeypatch.setattr(ApiSummarizer, "ask", ask)
    async with replaying(FOLDER / "checkout.jsonl") as (driver, _):
        await driver.press("c", "a", "m", "enter", until="This sends")
        await driver.press("escape")
        assert not asked and "not measured" in driver.text
        await driver.press("m", "enter", "y")
        assert asked and "not measured" not in driver.text and "not verbatim" in driver.text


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
