"""The board, its search and its usage page."""

import os
import re
from contextlib import asynccontextmanager

import pytest

from ctxvet.screens.inspector.screen import InspectorScreen
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder, filler
from tests.support.driving import driving, hold, written


@asynccontextmanager
async def board(size=(120, 30)):
    async with driving(None, size, workspace=Workspace.load()) as app:
        app.rung = []
        app.app.bell = lambda: app.rung.append(True)
        await app.until(lambda: app.app.screen.is_settled)
        await app.settle()
        yield app


@pytest.fixture
def resting(projects):
    session = Builder(id=2)
    session.user("Rename [bold]the walrus[/] \x1b[31m")
    session.tool("Bash", filler(900) + "\nflux_capacitor overheated", command="pytest -v")
    session.tool("Bash", "gyroscope overheated", command="make")
    session.compact("Tests were run.")
    session.reply("Renamed.")
    os.utime(session.write(projects), (1e9, 1e9))
    return session


async def test_with_no_session_enter_opens_the_demo():
    async with board() as app:
        assert "No sessions were found" in app.text
        await app.press("enter")
        await app.until(lambda: isinstance(app.app.screen, InspectorScreen))


@pytest.mark.parametrize("size", [(60, 30), (120, 30)])
async def test_sessions_grow_appear_and_go(size, built, source, resting, projects):
    async with board(size) as app:
        assert app.text.index("Running 1") < app.text.index("Tidy the parser") < app.text.index("Rename [bold]")
        assert all(figure in app.text for figure in ("calls left", "$", "/200k"))
        assert not app.rung
        built.size = 160_000
        built.reply("That was a lot.")
        built.write(projects)
        await app.until(lambda: "160k" in app.text and "crossed the warning line" in app.toasts)
        assert len(app.rung) == 1
        newcomer = Builder(id=3)
        newcomer.reply("No prompt came before this.")
        newcomer.write(projects.with_name("-elsewhere"))
        await app.until("No prompt came")
        source.unlink()
        resting.user("Back again.")
        resting.write(projects)
        await app.until(lambda: "Tidy the parser" not in app.text and "Other projects" not in app.text)


async def test_a_held_session_comes_first_rings_and_is_approved(source, resting, projects, open_path, cli_json, cli):
    os.utime(source, (1e8, 1e8))
    async with board() as app:
        hold(open_path(source))
        await app.until("Waiting for you 1")
        assert len(app.rung) == 1
        assert [found["held"] for found in cli_json("list")] == [True, False]
        assert cli("list", "--limit", 1).stdout.startswith("◆")
        hold(open_path(source))
        await app.press("ctrl+r", until="a approve")
        hold(open_path(source))
        await app.press("a", until="It lands in the running session.")
        await app.press("y", until="Status")
        await app.until(lambda: not app.app.screen_stack[0].state.live[0].hold)
    assert len(written(source)) == 1  # the other session; the approval went to the running client


@pytest.mark.parametrize("word", ["flux_capacitor", "gyroscope"])
async def test_typing_filters_and_then_searches_the_text(word, source, resting):
    async with board() as app:
        await app.type("walrus")
        await app.until(lambda: "Tidy the parser" not in app.text and "1 session" in app.text)
        await app.press("escape", until="Tidy the parser")
        await app.type(word)
        await app.press("enter", until="1 hit")
        await app.press("enter")
        await app.until(lambda: isinstance(app.app.screen, InspectorScreen))
        await app.until(lambda: f"{word} overheated" in app.text)


async def test_the_cursor_stays_on_its_session_while_others_arrive(source, resting, projects):
    async with board((60, 30)) as app:
        await app.press("down")
        newcomer = Builder(id=3)
        newcomer.user("A newcomer")
        newcomer.write(projects)
        await app.until("A newcomer")
        assert app.app.screen.rows.row.summary.id == resting.id


async def test_a_finding_can_be_copied_and_opened_at_its_call(projects):
    session = Builder()
    session.user("Test it.")
    session.tool("Bash", filler(900), command="pytest -v")
    session.reads(3)
    session.write(projects)
    async with board((80, 24)) as app:
        await app.press("ctrl+u", until="`pytest` printed ")
        await app.press("y")
        assert app.app.clipboard.startswith("Send the output of `pytest` to a file.")
        await app.press("enter")
        await app.until(lambda: isinstance(app.app.screen, InspectorScreen))
        await app.until(lambda: (entry := app.app.screen.entry) and entry.item.tool.program == "pytest")
        await app.press("q", "p", until="No calls were found")


async def test_columns_have_headings_a_total_and_an_order(resting, projects, cli_json):
    dear = Builder(id=3)
    dear.user("The dear one")
    dear.reads(12)
    os.utime(dear.write(projects), (1e8, 1e8))
    async with board() as app:
        _, headings, _, _, first, *_ = app.text.splitlines()
        assert headings.index("cost") + len("cost") == re.search(r"\$[\d.]+", first).end()
        assert f"2 sessions · ${cli_json('usage', '--all')['cost_usd']:.2f} at list prices" in app.text
        assert app.text.index("Rename") < app.text.index("The dear one")
        await app.press("ctrl+s", until="▾ cost")
        assert app.text.index("The dear one") < app.text.index("Rename")


async def test_a_search_with_nothing_typed_asks_for_its_words(resting):
    async with board() as app:
        await app.press("ctrl+f", until="Search all sessions")
        await app.press("escape", until="type to filter")
        await app.press("ctrl+f", until="Search all sessions")
        await app.type("gyroscope")
        await app.press("enter", until="1 hit")


async def test_a_resting_session_is_marked_where_a_fold_pays(projects):
    session = Builder(model="claude-opus-4-7")
    session.user("Read on.")
    session.reads(60, lines=250)
    session.add("custom-title", customTitle="A long read")
    os.utime(session.write(projects), (1e9, 1e9))
    async with board() as app:
        assert re.search(r"!~\d+k/400k", app.text)
