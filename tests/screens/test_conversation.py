"""The conversation, its marks, and what a call still held."""

import asyncio
import re

import pytest

from ctxvet.sample_sessions import FOLDER
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.explain.incidents import earlier_messages, whole_conversation
from ctxvet.workflow.recall.record import SessionRecord
from tests.support.builder import Builder, filler
from tests.support.driving import driving
from tests.support.gated import DIALOG, PAST_TRIGGER, start  # noqa: F401

REJECTED = "The user doesn't want to proceed with this tool use."


@pytest.fixture
def built():
    session = Builder()
    session.user("Tidy the parser first. Leave the vendored lexer exactly as it is.")
    for _ in range(4):
        session.tool("Bash", "Exit code 1\nno rule", failed=True, command="make lint")
    session.tool("Bash", REJECTED, failed=True, command="rm -r vendor")
    session.user("[Request interrupted by user for tool use]")
    session.user("go on")
    session.reply("Going on.")
    fork = session.leaf
    session.user("Use spaces everywhere.")
    session.reply("Spaces it is.")
    session.leaf = fork
    session.user("Use tabs in every file.")
    session.reply("Tabs it is.")
    session.compact("The user asked: Use tabs in every file.\nThe parser is being tidied first.")
    session.records[-2]["timestamp"] = "2020-01-01T00:00:00Z"
    session.user("go on")
    session.reply("The lexer is tidy too.")
    session.user("[Request interrupted by user]")
    return session


def retentions(steps):
    return [(message.words[:10], message.retention) for message in earlier_messages(steps, len(steps) - 1)]


def test_each_incident_is_marked_once_and_in_its_place(built, tmp_path, open_path):
    steps = whole_conversation(SessionRecord(open_path(built.write(tmp_path))))
    marks = [(step.incident, step.call) for step in steps if step.incident]
    assert marks == [("repeated failure", 3), ("rejection", 5), ("rewind", 8), ("compaction", 9), ("interrupt", 10)]
    assert [step.item.title for step in steps if step.is_rewound] == ["Use spaces everywhere.", "Spaces it is."]


def test_an_earlier_message_was_held_summarised_or_gone(built, tmp_path, open_path):
    steps = whole_conversation(SessionRecord(open_path(built.write(tmp_path))))
    assert retentions(steps) == [
        ("Tidy the p", "only summarised"),
        ("go on", "only summarised"),
        ("Use spaces", "gone"),
        ("Use tabs i", "held"),
        ("go on", "held"),
    ]
    assert earlier_messages(steps, len(steps) - 1)[0].untraced == ("Leave the vendored lexer exactly as it is.",)
    before = [step.incident for step in steps].index("compaction")
    assert [retention for _, retention in retentions(steps[:before])] == ["held", "held", "gone", "held"]


def test_a_fold_loses_and_repeats_no_message_of_the_conversation(tmp_path, open_path):
    session = Builder()
    for _ in range(3):
        session.user("go on")
        session.reads(8, lines=150)
        session.reply("Done.")
    opened = open_path(session.write(tmp_path))
    before = whole_conversation(SessionRecord(opened))
    folded = open_path(approve_plan(opened, preview(opened, opened.refresh()).plan).path)
    *after, mark = whole_conversation(SessionRecord(folded))
    assert [step.item.id for step in after] == [step.item.id for step in before]
    assert mark.incident == "compaction"
    assert retentions([*after, mark]) == [("go on", "held")] * 3


async def test_one_key_jumps_between_marks_and_one_shows_what_the_call_held(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path)), (80, 24)) as app:
        await app.press("C", until="The lexer is tidy too.")
        await app.press("n", until="mark 1 of 5")
        assert "failed 3 times in a row" in app.text
        assert re.search(r"rm -r vendor +rejected", app.text)
        await app.press("w", until="At call 3: 1 held · 0 only summarised · 0 gone")
        await app.press("escape", "N", "w", until="2 held · 2 only summarised · 1 gone")
        assert "No close passage for: Leave the vendored lexer" in app.text
        await app.press("escape", "home", "down", "down", "down", "enter", until="no rule")
        await app.press("escape", "i", until="─ Messages ─")
        await app.until(lambda: app.app.screen.entry.item.title == "make lint")


async def test_a_prompt_has_its_cost_and_a_deleted_file_does_not_end_the_app(tmp_path, open_path):
    session = Builder()
    for number in range(40):
        session.user(f"Step {number}.")
        session.reply(filler(3))
    async with driving(open_path(path := session.write(tmp_path)), (100, 24)) as app:
        await app.press("C", until="Step 39.")
        assert re.search(r"You .* in 1 call · \$0\.01", app.text)
        path.unlink()
        await app.press("home", "pagedown", "escape", until="file deleted")


async def test_the_demos_lost_rule_has_no_trace_when_the_agent_breaks_it(open_path):
    async with driving(open_path(FOLDER / "ratelimit.jsonl")) as app:
        await app.press("C", "w", until="No close passage for: Never rate-limit the /v1/webhook-events")


@pytest.mark.corpus
def test_an_encrypted_summary_counts_as_one(corpus, open_path):
    steps = whole_conversation(SessionRecord(open_path(corpus / "codex/EntityProcess__agentv/00-34f597b72d-1.jsonl")))
    assert [step.item.opaque for step in steps if step.incident == "compaction"] == [True, True]


@pytest.mark.client
async def test_a_fold_through_the_gate_is_one_compaction_and_repeats_no_message(start):  # noqa: F811
    client = start()
    client.work(tokens=PAST_TRIGGER)
    end = await asyncio.to_thread(client.begin, "go on")
    await asyncio.to_thread(client.see, DIALOG)
    opened = client.opened
    approve_plan(opened, preview(opened, opened.refresh()).plan)
    await asyncio.to_thread(client.finish, end)
    async with driving(client.opened) as app:
        await app.press("h", until="✓ delivered")
        assert app.text.count("▼") == 1 and "▼ fold" in app.text
        await app.press("C", until="1 mark")
        steps = app.app.screen.steps
        calls = [step.item.tool_use_id for step in steps if step.result]
        assert len(calls) == len(set(calls)) > 0
        assert retentions(steps) == [("study alph", "held"), ("more on al", "held"), ("go on", "held")]
