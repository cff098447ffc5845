"""The whole loop, by keys: preview, draft, edit, approve, look back."""

from tests.support.driving import RULE, driving, written


def cleared(app):
    return [item.tool_use_id for item in app.app.screen.state.preview.cleared]


async def test_micro_compact_clears_what_was_chosen_and_can_be_undone(built, source, open_path):
    original = source.read_bytes()
    async with driving(open_path(source)) as app:
        screen = app.app.screen
        await app.press("m", until="PREVIEW")
        assert cleared(app) == built.ids[:7]
        await app.press("plus", "plus")
        assert cleared(app) == built.ids[:5]
        screen.list.select(screen.state.preview.cleared[0].id)
        await app.press("space", until="Kept: your choice")
        screen.list.select(screen.state.preview.cleared[0].id)
        await app.press("p", until="Kept: pinned")
        assert cleared(app) == built.ids[2:5]
        await app.press("p")
        assert cleared(app) == built.ids[1:5]
        await app.press("p", "a", "escape")
        assert not written(source)
        predicted = screen.state.preview.result.after
        await app.press("a", "y", until="claude --resume")
        after = open_path(written(source)[0]).snapshot
        assert [item.tool_use_id for item in after.session.items if item.cleared] == built.ids[2:5]
        assert after.ledger.total == predicted
        await app.press("enter", "h", until="3 results cleared")
        await app.press("down", "enter", until="compute(")
        await app.press("escape", "up", "u", "y", until=f"claude --resume {built.id}")
    assert source.read_bytes() == original


async def test_a_range_a_whole_tool_and_the_api_rules(built, source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("up", "up", "shift+up", "shift+up", "shift+up", "shift+up", "space")
        assert cleared(app) == built.ids[-2:-1]
        await app.press("end", "up", "T", "T")
        assert cleared(app) == built.ids
        await app.press("w", "end", "enter", "x", until="clear_thinking_20251015")


async def test_an_edited_checkpoint_is_written_with_what_arrived_meanwhile(built, source, open_path):
    async with driving(open_path(source), (80, 24)) as app:
        await app.press("c", until="Nothing missing")
        await app.press("3", until="By layer")
        await app.press("e")
        await app.type("Staging is down. ")
        await app.press("escape", "5", until="+ Staging is down.")
        built.user("A late message.")
        built.write(source.parent)
        await app.press("a", "y", until="claude --resume")
        await app.press("o", until="A late message.")
        assert app.app.exit_lines == [f"Continue with: claude --resume {written(source)[0].stem}"]
    content = written(source)[0].read_text()
    assert "Staging is down." in content
    assert RULE in content


async def test_a_selected_range_is_summarised_alone(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("home", *["down"] * 8, *["shift+down"] * 6, "c", until="summarises rounds 3–5")


async def test_after_an_undo_the_parting_line_leads_back(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("m", until="PREVIEW")
        await app.press("a", "y", until="claude --resume")
        await app.press("enter", "h", until="written")
        await app.press("u", until="Undo")
        await app.press("y", until="Undone")
        assert app.app.exit_lines == [f"Continue with: claude --resume {source.stem}"]
