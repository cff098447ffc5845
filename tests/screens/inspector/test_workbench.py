"""Choices and pins, and taking them back."""

from tests.support.driving import driving


async def test_undo_leaves_alone_a_pin_that_was_made_elsewhere(built, tmp_path, open_path):
    async with driving(opened := open_path(built.write(tmp_path))) as app:
        await app.press("m", until="PREVIEW")
        opened.notes.pin({"shell": "Use tabs."})
        await app.press("M", "escape", "u")
        assert "PREVIEW" not in app.text
        await app.press("end", "p")
        assert len(opened.notes.pins()) == 2
        await app.press("u", "u", "u")
        assert opened.notes.pins() == {"shell": "Use tabs."}
        await app.press("U", until="◆")
        assert set(opened.notes.pins().values()) == {"Use tabs.", "The parser is tidy."}


async def test_neither_undo_nor_redo_revives_a_pin_that_was_retired_elsewhere(built, tmp_path, open_path):
    async with driving(opened := open_path(built.write(tmp_path))) as app:
        await app.press("p", "m")
        opened.notes.unpin(opened.notes.pins())
        for key in "uuUU":
            await app.press(key)
            assert opened.notes.pins() == {}


async def test_the_deep_preview_says_of_each_item_what_takes_its_place(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("D", "home", *["down"] * 3, until="In its place: ")
        assert "Folded: selected by the rule" in app.text
        freed = screen.state.preview.result.freed
        await app.press("space", until="Kept: your choice")
        assert screen.state.preview.result.freed < freed
        await app.press("a", until="tool calls folded.")


async def test_what_an_approval_cannot_carry_over_is_shown_first(built, tmp_path, open_path, monkeypatch):
    opened = open_path(built.write(tmp_path))
    monkeypatch.setattr(opened.agent, "not_carried", lambda source: ["The timers are left behind."])
    async with driving(opened) as app:
        await app.press("m", "a", until="The timers are left behind.")
