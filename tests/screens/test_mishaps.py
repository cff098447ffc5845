"""Keys that come too fast, files that fail, and a session that moves while the person is elsewhere."""

# ruff: noqa: F811

import threading

import pytest

from ctxvet.screens.review import screen as review_screen
from ctxvet.store.mailbox import Hold, Mailbox
from ctxvet.workflow.compact.approval import approve_draft
from ctxvet.workflow.compact.drafting import Drafter, saved_draft_file
from tests.screens.test_approving import RULE, built, source, written  # noqa: F401
from tests.support.driving import driving


@pytest.fixture
def slow_approval(monkeypatch):
    """Approval waits until the event is set."""
    go = threading.Event()

    def approve(*arguments, **named):
        go.wait(60)
        return approve_draft(*arguments, **named)

    monkeypatch.setattr(review_screen, "approve_draft", approve)
    return go


def hold(opened):
    Mailbox(opened.workspace.data, opened.path).put_hold(Hold("auto", "", opened.path.stat().st_size, by_hook=True))


async def test_an_approval_is_written_once_and_quitting_waits_for_its_command(source, open_path, slow_approval):
    async with driving(open_path(source)) as app:
        await app.press("c", "a")
        app.send("y", "y")
        await app.until("Writing…")
        await app.type(["escape", "a", "y", "x", "ctrl+q"])
        assert "Writing…" in app.text
        slow_approval.set()
        await app.until(lambda: app.app.farewell)
    (result,) = written(source)
    assert app.app.farewell == [f"Continue with: claude --resume {result.stem}"]


async def test_what_is_typed_ahead_is_text_and_is_approved_after_leaving_the_editor_by_tab(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("c")
        app.send(*"eax, pay.")
        await app.until("ax, pay.")
        await app.press("tab", "a", "y", until="claude --resume")
    assert "ax, pay." in written(source)[0].read_text()


async def test_a_redraft_is_taken_back_and_a_draft_that_no_longer_fits_is_kept(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("c", "e")
        await app.type("Mine.")
        await app.press("escape", "g", "enter")
        assert "Mine." not in app.text
        await app.press("u", until="Mine.")
        await app.press("escape")
        saved = saved_draft_file(opened)
        saved.write_text("Mine, with no header.")
        await app.press("c", until="Its text is kept in")
    assert saved.with_suffix(".earlier.md").read_text() == "Mine, with no header."


@pytest.mark.parametrize("name", ["pins.json", "memory.md"])
async def test_damaged_notes_are_named_and_left_alone(name, source, open_path):
    opened = open_path(source)
    opened.notes.folder.mkdir(parents=True)
    (damaged := opened.notes.folder / name).write_bytes(b"\xff{")
    async with driving(opened) as app:
        await app.press("m", "escape", "c", "M", until=name)
        await app.press("escape", until="The parser is tidy")
    assert damaged.read_bytes() == b"\xff{"


async def test_a_crossed_line_and_a_held_compaction_reach_a_past_call_and_another_screen(built, source, open_path):
    async with driving(opened := open_path(source)) as app:
        bells = []
        app.app.bell = lambda: bells.append(True)
        await app.press("left_square_bracket", "A", until="holds no compaction")
        built.size = 150_000
        built.reply("That was large.")
        built.write(source.parent)
        await app.until("crossed the warning line")
        hold(opened)
        await app.until(lambda: "compaction is held" in app.text and "Current Goal" in app.text)
        assert len(bells) == 2


async def test_a_held_compaction_waits_for_the_end_of_typing_and_joins_an_open_review(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("M", "e")
        hold(opened)
        await app.until("The review opens when you are done here.")
        await app.type("xay")
        await app.press("escape", until="Current Goal")
        assert opened.notes.memory() == "xay"
        await app.press("x", "escape", "c", until="local draft")
        screens = len(app.app.screen_stack)
        hold(opened)
        await app.until("N native")
        assert len(app.app.screen_stack) == screens


async def test_the_audit_finds_a_source_in_the_file_that_a_checkpoint_came_from(source, open_path):
    opened = open_path(source)
    outcome = approve_draft(opened, Drafter(opened, opened.refresh()).local())
    async with driving(open_path(outcome.path)) as app:
        await app.press("A", until=RULE)
        await app.press("down", "down", "enter", until="─ Source ─")
        await app.until(f"Tidy the parser. {RULE}")


async def test_a_search_shows_its_match_and_goes_on_in_what_arrives(built, source, open_path):
    async with driving(open_path(source), (80, 24)) as app:
        app.send(*"/_140 =", "enter")
        await app.until("Messages 12 ")
        await app.until("_140 = compute")
        built.user("Is x_140 = 1?")
        built.write(source.parent)
        await app.until("Messages 13 ")


@pytest.mark.parametrize("action", ["checkpoint", "filter", "replay", "app.help"])
async def test_quitting_while_a_screen_opens_is_no_error(action, source, open_path):
    async with driving(open_path(source), (80, 24)) as app:
        await app.app.screen.run_action(action)
        assert len(app.app.screen_stack) == 2
        await app.app.action_quit()
    assert app.app.return_code == 0


async def test_a_small_pane_still_shows_messages_and_the_draft(source, open_path):
    async with driving(open_path(source), (50, 12)) as app:
        assert "The parser is" in app.text
        await app.press("c", until="Current Goal")
