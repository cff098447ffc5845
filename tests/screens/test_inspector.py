"""Looking at a session, by keys."""

import shutil

import pytest

from ctxvet.sample_sessions import FOLDER
from ctxvet.screens.tour import STEPS
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder, filler
from tests.support.driving import driving


@pytest.fixture
def built():
    session = Builder()
    session.user("Tidy the parser. Never touch the lexer.")
    session.reads(6)
    session.tool("Bash", filler(900, "needle"), command="make report")
    session.tool("Read", filler(40), file_path="/home/dev/app/twice.py")
    session.tool("Read", filler(40), file_path="/home/dev/app/twice.py")
    session.reply("The parser is tidy.")
    return session


async def test_the_first_screen_shows_the_recorded_total_and_the_last_message(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path)), (80, 24)) as app:
        assert f"{built.size:,} of 200,000" in app.text
        assert all(line in app.text for line in ("soft", "warning/error", "auto-compact", "blocking"))
        assert "The parser is tidy." in app.text


async def test_sort_filter_search_group_and_duplicates(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("L", until="needle_3 = compute")
        await app.press("s")
        assert [row.tokens for row in screen.rows] == sorted((row.tokens for row in screen.rows), reverse=True)
        await app.press("escape", "slash")
        await app.type("NEEDLE_77")
        await app.press("enter", until="Messages 1 ")
        assert screen.entry.item.title == "make report"
        await app.press("escape", "d", until="2 times")
        assert [row.item.path for row in screen.rows[1:]] == ["/home/dev/app/twice.py"] * 2
        await app.press("escape", "g", until="round 1 ")
        await app.press("escape", "f", "down", "down", "enter")
        assert [row.item.kind for row in screen.rows] == ["user"]


async def test_the_timeline_goes_back_across_a_compaction(built, tmp_path, open_path):
    built.compact("A summary.")
    built.reply("Going on.")
    opened = open_path(built.write(tmp_path))
    async with driving(opened) as app:
        assert "make report" not in app.text
        await app.press("left_square_bracket", "left_square_bracket", until="call 10 of 11")
        await app.until(f"{opened.history().calls[9].input:,} of 200,000")
        await app.press("B", until="call 8 of 11")
        assert app.app.screen.entry.item.title == "make report"
        await app.press("escape", until="Going on.")


async def test_a_growing_session_is_followed_until_the_person_moves_away(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        built.user("first arrival")
        built.write(tmp_path)
        await app.until(lambda: screen.entry.item.title == "first arrival")
        await app.press("up")
        built.user("second arrival")
        built.write(tmp_path)
        await app.until(lambda: screen.rows[-1].item.title == "second arrival")
        assert screen.entry.item.title == "The parser is tidy."
        built.size = 150_000
        built.reply("That was large.")
        built.write(tmp_path)
        await app.until("crossed the warning line")


async def test_truncation_replacement_and_deletion_are_survived(built, tmp_path, open_path):
    path = built.write(tmp_path)
    async with driving(open_path(path)) as app:
        path.write_bytes(b"")
        await app.until("No messages yet.")
        await app.press("m", "c", "L", "B", "p", "space", "enter", "escape", "escape")
        other = Builder(id=2)
        other.user("another life")
        other.write(tmp_path / "other").replace(path)
        await app.until("another life")
        path.unlink()
        await app.until("file deleted")
        await app.press("up", "m", "c")
        built.write(tmp_path)
        await app.until("The parser is tidy.")


async def test_markup_and_escapes_stay_text(tmp_path, open_path):
    nasty = "[/bold] [/tmp/x] [@click=app.quit]\x1b]0;owned\x07\x1b[2J\x00 宽字符"
    session = Builder(model=nasty, cwd=nasty)
    session.user(f"Never print {nasty}")
    for _ in range(7):
        session.tool(nasty, nasty * 50, command=nasty)
    session.records.append({"type": "custom-title", "customTitle": nasty, "sessionId": session.id})
    async with driving(open_path(session.write(tmp_path))) as app:
        for keys in ([], ["f"], ["escape", "m"], ["escape", "c"], ["2"], ["tab", "enter"]):
            await app.press(*keys)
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
        parent.jump_to(next(item.id for item in parent.snapshot.session.items if item.label == "Agent"))
        await app.press("enter", until="subagent's own context")
        assert 0 < app.app.screen.snapshot.ledger.total < parent.snapshot.ledger.total
        await app.press("escape")
        assert app.app.screen is parent


async def test_advice_leads_to_its_cause(open_path):
    async with driving(open_path(FOLDER / "checkout.jsonl")) as app:
        screen = app.app.screen
        screen.side.focus().go_to(next(i for i, row in enumerate(screen._side_rows) if "archive it" in str(row.line)))
        await app.press("enter")
        assert screen.entry.item.title.endswith("api.log")


async def test_help_and_the_palette_offer_what_applies(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        await app.press("question_mark", until="Search the full text")
        assert "Approve the micro-compact" not in app.text
        await app.press("escape", "ctrl+p")
        await app.type("largest item")
        await app.until("Jump to the largest item")
        await app.press("enter", until="needle_3 = compute")


async def test_the_picker_filters_and_opens(built, projects):
    built.write(projects)
    shutil.copy(FOLDER / "orders-zh.jsonl", projects)
    async with driving(None, (80, 24), workspace=Workspace.load()) as app:
        await app.until("2 sessions")
        await app.type("tidy jk")
        await app.until("No session matches.")
        await app.press("backspace", "backspace", until="1 session")
        await app.press("enter", until="The parser is tidy.")
        await app.press("escape", until="Sessions")


async def test_an_empty_picker_offers_the_demo():
    async with driving(None, workspace=Workspace.load()) as app:
        await app.press("enter", until="(synthetic)")


async def test_the_tour_visits_each_screen_and_touches_nothing_of_the_persons(home):
    with Demo() as demo:
        async with driving(demo.open("checkout"), (80, 24), demo) as app:
            signs = (
                "Messages",
                "auto-compact",
                "PREVIEW",
                "✗ absent",
                "rules verbatim",
                "◆ The checkout tests",
            )
            for number, (step, sign) in enumerate(zip(STEPS, signs, strict=True)):
                await app.press("n" if number else "t", until=step.title)
                await app.until(sign)
                assert step.text.split()[-1] in app.text
            await app.press("n")
            assert "Tour" not in app.text
    assert not (home / "data").exists()


async def test_the_demo_plays_a_sample_as_a_growing_file():
    with Demo() as demo:
        async with driving(demo.open("checkout", live=True), demo=demo) as app:
            rows = len(app.app.screen.rows)
            await app.until(lambda: len(app.app.screen.rows) > rows + 2)


@pytest.mark.corpus
async def test_every_corpus_file_opens_in_the_app(corpus, open_path):
    for path in sorted(corpus.rglob("*.jsonl")):
        opened = open_path(path)
        async with driving(opened, (80, 24)) as app:
            await app.until(f"{opened.refresh().ledger.total:,} of ")
