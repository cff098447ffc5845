"""Choices and pins, and taking them back."""

from tests.support.driving import driving


async def test_a_pin_is_toggled_and_one_that_was_made_elsewhere_is_left_alone(built, tmp_path, open_path):
    async with driving(opened := open_path(built.write(tmp_path))) as app:
        await app.press("m", until="PREVIEW")
        opened.notes.pin({"shell": "Use tabs."})
        await app.press("p", until="◆")
        assert set(opened.notes.pins().values()) == {"Use tabs.", "The parser is tidy."}
        await app.press("p", "u")
        assert opened.notes.pins() == {"shell": "Use tabs."} and "PREVIEW" not in app.text
        await app.press("U", until="PREVIEW")


async def test_the_folds_preview_says_of_each_item_what_takes_its_place(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("f", "home", *["down"] * 3, until="In its place: ")
        assert "Folded: selected by the rule" in app.text
        freed = screen.state.preview.result.freed
        await app.press("space", until="Kept: your choice")
        assert screen.state.preview.result.freed < freed
        await app.press("a", until="tool calls folded.")


async def test_what_an_approval_cannot_carry_over_is_shown_first(built, tmp_path, open_path, monkeypatch):
    opened = open_path(built.write(tmp_path))
    monkeypatch.setattr(opened.agent, "not_carried", lambda *given: ["The timers are left behind."])
    async with driving(opened) as app:
        await app.press("m", "a", until="The timers are left behind.")
