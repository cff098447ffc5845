"""The first screen, by keys."""

import pytest

from ctxvet.compaction.strategies.registry import CLEAR, FOLD
from ctxvet.sample_sessions import FOLDER
from ctxvet.screens.inspector.screen import InspectorScreen
from ctxvet.session.tools import Role
from ctxvet.views.inspector.outline import Place
from tests.support.builder import Builder
from tests.support.driving import driving


def entries(screen):
    return [row.entry for row in screen.list.rows if row.entry]


async def test_the_first_screen_shows_the_recorded_total_and_the_last_message(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path)), (80, 24)) as app:
        assert f"{built.size:,} of 200,000" in app.text
        assert all(line in app.text for line in ("soft", "warning/error", "auto-compact", "blocking"))
        assert "The parser is tidy." in app.text


async def test_a_side_pane_keeps_the_legend_and_the_calls_left(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path)), (60, 30)) as app:
        for sign in ("■ tool results ~", "to auto-compact", "The parser is tidy."):
            assert sign in app.text


async def test_sort_filter_group_and_duplicates(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("L", until="needle_3 = compute")
        await app.press("s")
        sizes = [entry.tokens for entry in entries(screen)]
        assert sizes == sorted(sizes, reverse=True)
        await app.press("escape", "d", until="2 times")
        assert [entry.item.path for entry in entries(screen)] == ["/home/dev/app/twice.py"] * 2
        await app.press("escape", "g", "home", until="the round of call 1 ")
        await app.press("escape", "F", "down", "down", "enter")
        assert [entry.item.kind for entry in entries(screen)] == ["user"]


async def test_calls_have_one_number_in_the_list_the_title_and_the_prompt(compacted, tmp_path, open_path):
    opened = open_path(compacted.write(tmp_path))
    async with driving(opened) as app:
        assert "make report" not in app.text
        assert " 12   reply      Going on." in app.text
        await app.press("less_than_sign", until="call 10 of 12")
        await app.until(f"{opened.history().calls[9].input:,} of 200,000")
        await app.press("less_than_sign", until="no earlier compaction")
        await app.press("B", until="call 8 of 12")
        assert app.app.screen.entry.item.title == "make report"
        assert "  8 ←            result" in app.text
        app.send(*":3", "enter")
        await app.until(f"{opened.history().calls[2].input:,} of 200,000")
        await app.press("right_square_bracket", until="call 4 of 12")
        app.send(*":99", "enter")
        await app.until("There is no call 99")
        assert "call 4 of 12" in app.text
        await app.press("escape", until="Going on.")


async def test_it_opens_at_an_item_that_has_left_the_context(compacted, tmp_path, open_path):
    opened = open_path(compacted.write(tmp_path))
    item = opened.at(8).session.items[-1]
    async with driving(opened) as app:
        await app.app.push_screen(InspectorScreen(opened, at=Place(item=item.id, call=8, query="needle_800 ")))
        await app.until("needle_800 = compute")
        assert (app.app.screen.entry.item.id, app.app.screen.state.call) == (item.id, 8)


async def test_any_item_is_copied_and_a_command_by_itself(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        await app.press("y")
        assert app.app.clipboard == "The parser is tidy."
        await app.press("L", "up", "y")
        assert app.app.clipboard == "make report"


async def test_markup_and_escapes_stay_text_in_every_view(tmp_path, open_path):
    nasty = "[/bold] [/tmp/x] [@click=app.quit]\x1b]0;owned\x07\x1b[2J\x00 宽字符 <http://x/%1b%07> &#27;"
    session = Builder(model=nasty, cwd=nasty)
    for _ in range(2):
        session.user(f"Never print {nasty}")
        for _ in range(4):
            session.tool(nasty, nasty * 50, command=nasty, say=nasty)
        session.tool("Edit", nasty, file_path=nasty, old_string=nasty, new_string=nasty * 2)
        session.compact(nasty)
    session.user(nasty)
    session.tool("Read", nasty * 500, file_path=nasty)
    session.reply(nasty)
    session.records.append({"type": "custom-title", "customTitle": nasty, "sessionId": session.id})
    async with driving(open_path(session.write(tmp_path))) as app:
        for keys in ("", "F", "escape m", "escape S enter", "$ down", "h", "/ t m p enter", "enter", "< up"):
            await app.press(*keys.split())
            await app.until(lambda: not app.app.screen_stack[0].detail.is_due)
            await app.settle()
            assert "[/bold] [/tmp/x]" in app.text
            assert not any(control in app.text for control in "\x1b\x07\x00")


async def test_damage_is_shown_with_its_line(built, tmp_path, open_path):
    path = built.write(tmp_path)
    lines = path.read_bytes().split(b"\n")
    path.write_bytes(b"\n".join([*lines[:3], b"[1, 2", *lines[3:]]))
    async with driving(open_path(path)) as app:
        await app.until("1 problem")
        await app.press("exclamation_mark", until="line 4: ")


async def test_a_subagent_opens_and_escape_comes_back(open_path):
    async with driving(open_path(FOLDER / "queues.jsonl")) as app:
        parent = app.app.screen
        parent.list.select(next(entry.item.id for entry in entries(parent) if entry.item.tool.role is Role.SUBAGENT))
        await app.press("enter", until="subagent's own context")
        assert 0 < app.app.screen.state.snapshot.ledger.total < parent.state.snapshot.ledger.total
        await app.press("escape")
        assert app.app.screen is parent


async def test_the_side_pane_explains_its_rows_and_each_way_to_make_room_opens_itself(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("tab", "down", until="What tools returned")
        for strategy in (CLEAR, FOLD):
            screen.side.focus()
            screen.side.select(strategy.title)
            await app.press("enter", until="PREVIEW")
            assert screen.state.preview.strategy is strategy
            assert screen.state.preview.result.freed == screen.state.frees[strategy] > 0


async def test_the_gauge_has_patterns_only_without_colour(built, tmp_path, open_path, monkeypatch):
    async def glyphs():
        async with driving(open_path(built.write(tmp_path))) as app:
            return set(app.text.splitlines()[app.app.screen.gauge.region.y + 1]) - set(" ·│┃")

    assert await glyphs() == {"█"}
    monkeypatch.setenv("NO_COLOR", "1")
    assert await glyphs() == {"▓", "█"}


async def test_the_timeline_gives_its_rows_to_the_detail_and_to_a_view(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path)), (120, 36)) as app:
        screen = app.app.screen
        place, rows = screen.list.region, screen.chart.size.height
        assert app.text.splitlines()[-1].startswith(" f fold  m clear  c checkpoint ")
        await app.press("up", until="tokens, measured")
        assert screen.list.region == place and screen.chart.size.height < rows / 2
        await app.press("S")
        assert not screen.chart.display and screen.list.size.height > place.height + 5


@pytest.mark.corpus
@pytest.mark.parametrize("first", [0, 6])
async def test_every_view_opens_on_real_sessions(first, corpus, open_path):
    for path in sorted(corpus.rglob("*.jsonl"))[first::12]:
        opened = open_path(path)
        async with driving(opened, (80, 24)) as app:
            await app.until(f"{opened.refresh().ledger.total:,} of ")
            for key in "S$h":
                await app.press(key)
                await app.ready()
                assert not app.app.screen.state.failures, path
                assert "Reading the session" not in app.text, path
            await app.press("C", "n", "w")
            assert "Reading the session" not in app.text, path
