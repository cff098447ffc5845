"""The whole loop, by keys: preview, draft, edit, approve, look back."""

import sys
from contextlib import nullcontext

import pytest

from ctxvet.checkpoint.document import parse
from ctxvet.workflow.compact.drafting import saved_draft_file
from tests.support.builder import Builder
from tests.support.driving import driving
from tests.support.rig import Rig, error, reply, text

RULE = "Never touch the lexer."


@pytest.fixture
def built():
    session = Builder()
    session.user(f"Tidy the parser. {RULE}")
    session.ids = session.reads(12, lines=150, thinking=200)
    session.reply("The parser is tidy, and every module has been read through once.")
    return session


@pytest.fixture
def source(built, projects):
    return built.write(projects)


def written(source):
    return [path for path in source.parent.glob("*.jsonl") if path != source]


def cleared(app):
    return [item.tool_use_id for item in app.app.screen.preview.cleared]


async def test_micro_compact_clears_what_was_chosen_and_can_be_undone(built, source, open_path):
    original = source.read_bytes()
    async with driving(open_path(source)) as app:
        screen = app.app.screen
        await app.press("m", until="PREVIEW")
        assert cleared(app) == built.ids[:7]
        await app.press("plus", "plus")
        assert cleared(app) == built.ids[:5]
        screen.jump_to(screen.preview.cleared[0].id)
        await app.press("space", until="Kept: your choice")
        screen.jump_to(screen.preview.cleared[0].id)
        await app.press("p", until="Kept: pinned")
        assert cleared(app) == built.ids[2:5]
        await app.press("u")
        assert cleared(app) == built.ids[1:5]
        await app.press("U", "a", "escape")
        assert not written(source)
        predicted = screen.preview.result.after
        await app.press("a", "y", until="claude --resume")
        after = open_path(written(source)[0]).snapshot
        assert [item.tool_use_id for item in after.session.items if item.cleared] == built.ids[2:5]
        assert after.ledger.total == predicted
        await app.press("enter", "h", until="3 results cleared")
        await app.press("enter", "enter", until="compute(")
        await app.press("escape", "u", "y", until=f"claude --resume {built.id}")
    assert source.read_bytes() == original


async def test_a_range_a_whole_tool_and_the_api_rules(built, source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("up", "up", "shift+up", "shift+up", "shift+up", "shift+up", "space")
        assert cleared(app) == built.ids[-2:-1]
        await app.press("end", "up", "T", "T")
        assert cleared(app) == built.ids
        await app.press("w", "up", "enter", "x", until="clear_thinking_20251015")


async def test_an_edited_checkpoint_is_written_with_what_arrived_meanwhile(built, source, open_path):
    async with driving(open_path(source), (80, 24)) as app:
        await app.press("c", until="1 of 1 rule verbatim")
        await app.press("2", until="By layer")
        await app.press("e")
        await app.type("Staging is down. ")
        await app.press("escape", "4", until="+ Staging is down.")
        built.user("A late message.")
        built.write(source.parent)
        await app.press("a", "y", until="claude --resume")
        await app.press("o", until="A late message.")
        assert app.app.farewell == [f"Continue with: claude --resume {written(source)[0].stem}"]
    content = written(source)[0].read_text()
    assert "Staging is down." in content
    assert RULE in content


async def test_rejecting_writes_nothing_and_a_draft_survives_a_quit(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("c", "e")
        await app.type("Unfinished. ")
        await app.settle()
    async with driving(opened := open_path(source)) as app:
        await app.press("c", until="Unfinished. ")
        await app.press("x", "y", until="Rejected.")
    assert not written(source)
    assert not saved_draft_file(opened).exists()


async def test_a_missing_rule_is_put_back_or_takes_an_override(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("c", until="0 missing")
        review = app.app.screen
        review.revise("## Current Goal\n- Tidy.\n")
        await app.until("0 of 1 rule verbatim")
        await app.press("tab", "enter", until=f"Tidy the parser. {RULE}")
        await app.press("escape", "p", until="1 of 1 rule verbatim")
        assert parse(review.draft.text)["Hard Constraints"] == [f"- {RULE}"]
        review.revise("## Current Goal\n- Tidy.\n")
        await app.press("a", "y", until="It lacks 1 rule")
        assert not written(source)
        await app.press("O", until="claude --resume")
    assert opened.workspace.events.read()[0][-1].overridden == (RULE,)


async def test_moving_the_cut_changes_the_size(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("c", until="summarises rounds 0–")
        review = app.app.screen
        first = review.shown.review
        await app.press(*["left_square_bracket"] * 4)
        assert len(review.shown.review.result.removed) < len(first.result.removed)
        assert f"~{review.shown.review.result.after:,}" in app.text
        await app.press(*["right_square_bracket"] * 4)
        assert review.draft.header.cut == first.draft.header.cut


async def test_a_selected_range_is_summarised_alone(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("home", *["down"] * 8, *["shift+down"] * 6, "c", until="summarises rounds 3–5")


@pytest.mark.skipif(sys.platform == "win32", reason="the editor here is a shell script")
async def test_the_draft_goes_through_the_persons_editor(source, open_path, home, monkeypatch):
    editor = home / "bin" / "append"
    editor.write_text('#!/bin/sh\necho "From the editor." >> "$1"\n')
    editor.chmod(0o755)
    monkeypatch.setenv("EDITOR", str(editor))
    async with driving(open_path(source)) as app:
        monkeypatch.setattr(app.app, "suspend", nullcontext)  # a headless app has no terminal to give up
        await app.press("c", "E", "4", until="+ From the editor.")


async def test_a_model_draft_is_sent_only_after_its_quote_and_a_failure_changes_nothing(
    source, open_path, tmp_path, monkeypatch
):
    with Rig(tmp_path) as mock:
        answers = [
            error(400, "no"),
            reply(text("<summary>\n## Current Goal\n- Written by the mock.\n</summary>")),
        ]
        mock.respond = lambda kind, body: answers.pop(0)
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, mock.env[name])
        async with driving(open_path(source)) as app:
            await app.press("c", "g", "down", "down", "down", "enter", until="Send the history to a model?")
            assert not mock.requests
            await app.press("y", until="The draft is unchanged.")
            assert app.app.screen.draft.header.summarizer == "local"
            await app.press("g", "down", "down", "down", "enter", "y", until="Written by the mock.")
            assert "1 of 1 rule verbatim" in app.text
            await app.press("number_sign", until="count_tokens: ")


async def test_memory_is_edited_and_a_pin_retired(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("home", "down", "p", "M", until=f"◆ Tidy the parser. {RULE}")
        await app.press("e")
        await app.type("Deploys need a ticket.")
        await app.press("escape", "x", "y", "escape")
        assert "◆" not in app.text
    assert (opened.notes.memory(), opened.notes.pins()) == ("Deploys need a ticket.", {})
