"""Keys that come too fast, files that fail, and a session that moves while the person is elsewhere."""

import threading

import pytest

from ctxvet.screens.review import verdicts
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.holds import mailbox_of
from tests.support.driving import driving, hold, written


@pytest.fixture
def slow_approval(monkeypatch):
    """Approval waits until the event is set."""
    go = threading.Event()

    def approve(*arguments, **named):
        go.wait(60)
        return approve_draft(*arguments, **named)

    monkeypatch.setattr(verdicts, "approve_draft", approve)
    return go


async def test_an_approval_is_written_once_and_quitting_waits_for_its_command(source, open_path, slow_approval):
    async with driving(open_path(source)) as app:
        await app.press("c", "a")
        app.send("y", "y")
        await app.until("Writing…")
        await app.type(["escape", "a", "y", "x", "ctrl+q"])
        assert "Writing…" in app.text
        slow_approval.set()
        await app.until(lambda: app.app.exit_lines)
    (result,) = written(source)
    assert app.app.exit_lines == [f"Continue with: claude --resume {result.stem}"]


async def test_what_is_typed_ahead_is_text_and_is_approved(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("c")
        app.send(*"eax, pay.")
        await app.until("ax, pay.")
        await app.press("escape", "a", "y", until="claude --resume")
    assert "ax, pay." in written(source)[0].read_text()


@pytest.mark.parametrize("name", ["pins.json", "memory.md"])
async def test_damaged_notes_are_named_and_left_alone(name, source, open_path):
    opened = open_path(source)
    opened.notes.folder.mkdir(parents=True)
    (damaged := opened.notes.folder / name).write_bytes(b"\xff{")
    async with driving(opened) as app:
        await app.press("m", "escape", "c", "M", until=name)
        await app.press("escape", "end", until="The parser is tidy")
    assert damaged.read_bytes() == b"\xff{"


async def test_a_crossed_line_and_a_held_compaction_reach_a_past_call_and_another_screen(built, source, open_path):
    async with driving(opened := open_path(source)) as app:
        bells = []
        app.app.bell = lambda: bells.append(True)
        await app.press("left_square_bracket", "M", until="Memory")
        built.size = 150_000
        built.reply("That was large.")
        built.write(source.parent)
        await app.until("crossed the warning line")
        hold(opened)
        await app.until(lambda: "compaction is held" in app.text and "Nothing missing" in app.text)
        assert len(bells) == 2


async def test_a_held_compaction_waits_for_the_end_of_typing_and_joins_an_open_review(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("M", "e")
        hold(opened)
        await app.until("The review opens when you are done here.")
        await app.type("xay")
        await app.press("escape", until="Nothing missing")
        assert opened.notes.memory() == "xay"
        await app.press("x", "escape", "c", until="local draft")
        screens = len(app.app.screen_stack)
        hold(opened)
        await app.until("N native")
        assert len(app.app.screen_stack) == screens


async def test_an_untouched_review_closes_when_the_hold_is_answered_elsewhere(source, open_path):
    async with driving(opened := open_path(source)) as app:
        hold(opened)
        await app.until("N native")
        mailbox_of(opened).release()
        await app.until(lambda: "no longer waits" in app.toasts and len(app.app.screen_stack) == 1)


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
        await app.press("c", until="a approve")
