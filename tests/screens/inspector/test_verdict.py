"""Each line of the verdict has one key, which opens what the line names."""

import threading

from ctxvet.compaction.strategies.registry import FOLD
from ctxvet.sample_sessions import FOLDER
from ctxvet.screens.app import CtxvetApp
from ctxvet.screens.inspector import analyses
from tests.support.builder import filler
from tests.support.driving import Driver, driving


async def test_the_keys_open_the_cost_the_fold_and_the_fix_for_a_pause(open_path):
    async with driving(open_path(FOLDER / "overnight.jsonl"), (80, 24)) as app:
        screen = app.app.screen
        total, folding, pause = (line.split() for line in app.text.splitlines()[1:4])
        assert (total[-2:], folding[-2:], pause[-2:]) == (["1", "why"], ["2", "fold"], ["3", "fix"])
        await app.press("1", until=f"Cost · {total[0]} at list prices")
        await app.press("escape", "2", until="PREVIEW")
        assert screen.state.preview.strategy is FOLD and screen.state.preview.result.freed > 300_000
        await app.press("escape", "3", until="ctxvet gate install")
        await app.press("y")
        assert app.app.clipboard == "ctxvet gate install"
        await app.press("3", "enter", until="It missed the cache")
        assert screen.state.call == 67


async def test_a_finding_about_one_result_previews_the_clearing_of_that_result(built, tmp_path, open_path):
    built.tool("Bash", filler(4000, "flood"), command="make flood")
    built.reads(1)
    built.reply("That was long.")
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("dollar_sign")
        screen.list.select(next(row.key for row in screen.list.rows if "oversized" in row.key))
        await app.press("enter", until="PREVIEW")
        assert screen.entry.item.title == "make flood"
        assert screen.entry.item in screen.state.preview.cleared


async def test_the_first_frame_does_not_wait_for_the_verdict(built, tmp_path, open_path, monkeypatch):
    go, verdict_of = threading.Event(), analyses.verdict_of
    monkeypatch.setattr(analyses, "verdict_of", lambda *given: go.wait(60) and verdict_of(*given))
    opened = open_path(built.write(tmp_path))
    async with CtxvetApp(opened.workspace, opened).run_test(size=(120, 36)) as pilot:
        app = Driver(pilot)
        await app.until("The parser is tidy.")
        place = pilot.app.screen.list.region
        assert "list prices" not in app.text
        go.set()
        await app.until("at list prices")
        assert pilot.app.screen.list.region == place
