"""A session that grows, breaks or ends while it is on the screen."""

from ctxvet.screens.inspector.screen import InspectorScreen
from tests.support.builder import Builder
from tests.support.driving import driving


def fail(*arguments):
    raise ValueError("a surprise")


async def test_a_growing_session_is_followed_until_the_person_moves_away(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        built.user("first arrival")
        built.write(tmp_path)
        await app.until(lambda: screen.entry.item.title == "first arrival")
        await app.press("up")
        built.user("second arrival")
        built.write(tmp_path)
        await app.until(lambda: screen.list.rows[-1].entry.item.title == "second arrival")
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
        await app.press(*"mcfLBpyS$h<", "space", "enter", *["escape"] * 3)
        other = Builder(id=2)
        other.user("another life")
        other.write(tmp_path / "other").replace(path)
        await app.until("another life")
        path.unlink()
        await app.until("file deleted")
        await app.press("up", "m", "escape")
        built.write(tmp_path)
        await app.until("The parser is tidy.")


async def test_a_session_is_followed_into_a_worktree(built, projects, open_path):
    path = built.write(projects)
    async with driving(open_path(path)) as app:
        (moved := projects.with_name("worktree")).mkdir()
        path.rename(moved / path.name)
        built.reply("In the worktree.")
        built.write(moved)
        await app.until("In the worktree.")


async def test_a_failure_to_index_is_shown_and_the_next_change_tries_again(built, tmp_path, open_path, monkeypatch):
    opened = open_path(built.write(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(opened, "history", fail)
        async with driving(opened) as app:
            assert "indexing failed" in app.text
            assert "ValueError" in app.toasts
            await app.press("dollar_sign", until="This cannot be shown")
            app.bugs.clear()
            patch.undo()
            built.reply("More.")
            built.write(tmp_path)
            await app.until("at list prices, in 11 calls")


async def test_a_failure_to_follow_is_shown_once_and_following_goes_on(built, tmp_path, open_path, monkeypatch):
    opened = open_path(built.write(tmp_path))
    async with driving(opened) as app:
        with monkeypatch.context() as patch:
            patch.setattr(opened, "refresh", fail)
            built.user("an arrival")
            built.write(tmp_path)
            await app.until("The session cannot be followed")
            assert "ValueError" in app.text.splitlines()[0]
        await app.until(lambda: "an arrival" in app.text and "ValueError" not in app.text.splitlines()[0])
        assert len(app.bugs) == 1
        app.bugs.clear()


async def test_the_session_that_follows_a_clear_is_offered_but_not_another_projects(built, projects, open_path):
    opened = open_path(built.write(projects))
    async with driving(opened) as app:
        await app.app.push_screen(InspectorScreen(opened, follows_latest=True))
        await app.ready()
        await app.until(lambda: app.app.screen._follower._successors._known is not None)
        for number, cwd in ((2, built.cwd), (3, "/home/dev/elsewhere")):
            fresh = Builder(id=number, cwd=cwd)
            fresh.user(f"A fresh start in {cwd}")
            fresh.write(projects)
        await app.until("A new session has begun here")
        await app.press("N", until=f"▸ you        A fresh start in {built.cwd}")
