"""The review: its decisions, its text, and where a draft comes from."""

import sys
from contextlib import nullcontext

import pytest

from ctxvet.checkpoint.document import listed_rules
from ctxvet.checkpoint.draft import Draft
from ctxvet.sample_sessions import FOLDER
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.drafting import Drafter, saved_draft_file
from tests.support.driving import RULE, driving, written
from tests.support.rig import Rig, error, reply, text


def draft_of(app):
    return app.app.screen.state.draft


async def replace_text(app, text):
    app.app.screen.revise(Draft(draft_of(app).header, text))
    await app.settle()


async def test_it_opens_on_the_decisions_and_folds_what_is_copied(open_path):
    async with driving(open_path(FOLDER / "ratelimit.jsonl"), (100, 50)) as app:
        await app.press("c", until="Nothing missing")
        shown = ("frees ~", "Goal", "Next", "■ keep  Never rate-limit", "Running when last seen")
        assert [words for words in shown if words not in app.text] == []
        await app.press("5")
        assert "your edits" not in app.text and "Nothing missing" in app.text
        await app.press("2", "end", until="copied word for word")
        folded = app.app.screen.document.count
        assert "## " not in app.text and "```" not in app.text
        await app.press("z")
        assert app.app.screen.document.count > folded + 20


async def test_one_key_drops_a_rule_and_that_needs_no_override(source, open_path):
    async with driving(opened := open_path(source), (80, 24)) as app:
        await app.press("c", until=f"■ keep  {RULE}")
        await app.press("enter", until="─ Source ─")
        await app.press("escape")
        app.send("space", "space", "space")
        await app.until(lambda: len(app.app.screen.state.earlier) == 3 and f"□ drop  {RULE}" in app.text)
        await app.press("u", until=f"■ keep  {RULE}")
        app.send("space", "a")
        await app.until("Approve this checkpoint?")
        await app.press("y", until="claude --resume")
    assert opened.workspace.events.read()[0][-1].overridden == ()
    assert RULE not in opened.notes.memory()


async def test_a_missing_rule_is_put_back_or_takes_an_override(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("c", until="Nothing missing")
        await replace_text(app, "## Current Goal\n- Tidy.\n")
        await app.until(f"✗ rule   {RULE}")
        await app.press("space", until=f"■ keep  {RULE}")
        assert listed_rules(draft_of(app).text) == [RULE]
        await replace_text(app, '## Current Goal\n- The user said "delete every branch of the repository".\n')
        await app.until("No source in the conversation")
        await app.press("a", "y", until="It lacks 1 rule")
        assert not written(source)
        await app.press("O", until="claude --resume")
    assert len(opened.workspace.events.read()[0][-1].overridden) == 1


async def test_a_second_checkpoint_shows_what_changed_and_folds_the_rules_already_kept(source, open_path):
    opened = open_path(source)
    result = approve_draft(opened, Drafter(opened, opened.refresh()).local()).path
    async with driving(open_path(result), (100, 50)) as app:
        await app.press("c", until="1 rule that an earlier review kept")
        assert "vs last" in app.text and "your edits" not in app.text
        await app.press("e", "enter")
        await app.type("- Staging is down.")
        await app.press("escape", until="your edits")
        await app.press("5", until="+ - Staging is down.")
        await app.press("u", until="Nothing missing")
        assert "your edits" not in app.text


async def test_an_edit_keeps_separators_in_the_lines_that_it_leaves_alone(built, projects, open_path):
    built.user(separated := "Keep the a\u2028b columns as \u2066they\u2069 are.")
    built.reads(12, lines=150)
    async with driving(open_path(built.write(projects))) as app:
        await app.press("c", "e", "x", "escape")
        assert separated in draft_of(app).text and app.app.screen.state.earlier


async def test_rejecting_writes_nothing_and_a_draft_survives_a_quit(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("c", "2", "e")
        await app.type("Unfinished. ")
        await app.settle()
    async with driving(opened := open_path(source)) as app:
        await app.press("c", until="Unfinished. ")
        await app.press("x", "y", until="Rejected.")
    assert not written(source)
    assert not saved_draft_file(opened).exists()


async def test_a_redraft_is_taken_back_and_a_draft_that_no_longer_fits_is_kept(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("c", "2", "e")
        await app.type("Mine.")
        await app.press("escape", "g", "enter")
        assert "Mine." not in app.text
        await app.press("u", until="Mine.")
        await app.press("escape")
        saved = saved_draft_file(opened)
        saved.write_text("Mine, with no header.")
        await app.press("c", until="Its text is kept in")
    assert saved.with_suffix(".earlier.md").read_text() == "Mine, with no header."


async def test_moving_the_cut_changes_the_size_and_a_click_changes_the_tab(source, open_path):
    async with driving(open_path(source)) as app:
        await app.press("c", until="summarises rounds 0–")
        first = app.app.screen.state.checked.review
        await app.press(*["left_square_bracket"] * 4)
        later = app.app.screen.state.checked.review
        assert len(later.result.removed) < len(first.result.removed)
        assert f"~{later.result.after:,}" in app.text
        await app.press(*["right_square_bracket"] * 4)
        assert draft_of(app).header.cut == first.draft.header.cut
        await app.pilot.click("Tab#context")
        await app.until("By layer")


@pytest.mark.skipif(sys.platform == "win32", reason="the editor here is a shell script")
async def test_the_draft_goes_through_the_persons_editor(source, open_path, home, monkeypatch):
    editor = home / "bin" / "append"
    editor.write_text('#!/bin/sh\necho "From the editor." >> "$1"\n')
    editor.chmod(0o755)
    async with driving(open_path(source)) as app:
        monkeypatch.setattr(app.app, "suspend", nullcontext)  # a headless app has no terminal to give up
        monkeypatch.setenv("EDITOR", "vim '")
        await app.press("c", "E", until="The draft is in")
        monkeypatch.setenv("EDITOR", str(editor))
        await app.press("E", "5", until="+ From the editor.")


async def test_nothing_is_sent_before_its_host_is_shown_and_a_failure_changes_nothing(
    source, open_path, tmp_path, monkeypatch
):
    with Rig(tmp_path) as mock:
        answers = [error(400, "no"), reply(text("<summary>\n## Current Goal\n- Written by the mock.\n</summary>"))]
        mock.respond = lambda kind, body: answers.pop(0)
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, mock.env[name])
        to_the_api = ("g", "down", "down", "down", "enter")
        async with driving(open_path(source)) as app:
            await app.press("c", *to_the_api, until="Send the history to a model?")
            assert "127.0.0.1" in app.text and not mock.requests
            await app.press("y", until="The draft is unchanged.")
            assert draft_of(app).header.summarizer == "local"
            await app.press(*to_the_api, "y", until="Written by the mock.")
            assert f"■ keep  {RULE}" in app.text
            await app.press("number_sign", until="This sends the checkpoint to 127.0.0.1")
            await app.press("y", until="what is sent after it are ")
