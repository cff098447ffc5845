"""Which records of a Claude Code file make up the context."""

import pytest

from ctxvet.agents.claude_code.attachments import attachment_pieces
from ctxvet.sample_sessions import FOLDER
from ctxvet.session.items import Kind
from tests.support.builder import Builder, filler


@pytest.fixture
def session():
    built = Builder()
    built.user("first")
    return built


@pytest.fixture
def titles(session, tmp_path, open_path):
    return lambda: [item.title for item in open_path(session.write(tmp_path)).snapshot.session.items]


def test_parallel_results_are_all_found(session, tmp_path, open_path):
    ids = session.parallel("a", "b", "c")
    session.reply("done")
    items = open_path(session.write(tmp_path)).snapshot.session.items
    assert [item.tool_use_id for item in items if item.tool_use_id] == ids + ids


def test_the_later_branch_wins_unless_last_prompt_names_the_other(session, titles):
    (fork,) = session.reply("fork")
    session.user("old")
    (named,) = session.reply("old reply")
    session.user("new", parentUuid=fork)
    assert titles() == ["first", "fork", "new"]
    session.records.append({"type": "last-prompt", "leafUuid": named})
    assert titles() == ["first", "fork", "old", "old reply"]
    session.compact("summary")
    assert titles() == ["the client's summary of what came before"]


@pytest.mark.parametrize("form", ["preservedMessages", "preservedSegment"])
def test_a_preserved_tail_follows_the_summary_without_its_usage(form, session, titles, tmp_path, open_path):
    session.reads(2, lines=900)
    head, tail = session.reply("head", "tail")
    anchor = session.compact("summary")
    kept = {"uuids": [head, tail]} if form == "preservedMessages" else {"headUuid": head, "tailUuid": tail}
    session.records[-2]["compactMetadata"][form] = kept | {"anchorUuid": anchor}
    session.user("next")
    assert titles()[1:] == ["head", "tail", "next"]
    assert open_path(session.write(tmp_path)).snapshot.ledger.total < 20_100


def test_a_parent_written_after_its_child_is_picked_up_while_following(session, tmp_path, open_path):
    session.reply("parent")
    session.user("child")
    late = session.records.pop(1)
    opened = open_path(session.write(tmp_path))
    assert opened.refresh().session.problems
    session.records.append(late)
    session.write(tmp_path)
    assert [item.title for item in opened.refresh().session.items] == ["first", "parent", "child"]
    assert not opened.snapshot.session.problems


def test_a_prompt_that_only_the_queue_recorded_stays_on_its_branch(session, titles):
    session.version = session.records[0]["version"] = "2.1.50"
    (fork,) = session.reply("fork")
    session.user("second")
    session.tool("Bash", "ok", command="ls")
    queued = {"type": "queue-operation", "operation": "enqueue", "content": "hurry"}
    session.records += [queued, queued | {"operation": "remove"}]
    session.reply("done")
    assert titles()[-2:] == ["hurry", "done"]
    session.user("again", parentUuid=fork)
    assert titles() == ["first", "fork", "again"]


def test_a_queued_prompt_is_shown_without_its_bookkeeping():
    queued = {"type": "queued_command", "prompt": "hurry", "commandMode": "prompt", "origin": {"kind": "human"}}
    assert [piece.text for piece in attachment_pieces(queued, None)] == ["hurry"]


def test_the_context_is_the_last_iteration_and_not_their_sum(session, tmp_path, open_path):
    session.reply("done")
    steps = [{"type": kind, "input_tokens": n} for kind, n in [("message", 5), ("message", 900), ("other", 7)]]
    session.records[-1]["message"]["usage"] = {"input_tokens": 912, "iterations": steps}
    assert open_path(session.write(tmp_path)).snapshot.ledger.last_request == 900


def subagent_of(opened):
    return opened.subagent(next(i for i in opened.snapshot.session.items if i.label in ("Agent", "Task")))


def test_a_subagent_is_found_by_its_meta_file(open_path):
    assert subagent_of(open_path(FOLDER / "queues.jsonl")).snapshot.session.calls


def test_an_inline_subagent_is_found_by_its_prompt(session, tmp_path, open_path):
    session.reply(call := session.call("Task", prompt="search"))
    leaf = session.leaf
    session.user("search", parentUuid=None)
    session.reply("found")
    for record in session.records[-2:]:
        record["isSidechain"] = True
    session.result(call, filler(3), parentUuid=leaf)
    opened = open_path(session.write(tmp_path))
    assert [item.kind for item in opened.snapshot.session.items] == [
        Kind.USER,
        Kind.TOOL_USE,
        Kind.TOOL_RESULT,
    ]
    assert [item.title for item in subagent_of(opened).snapshot.session.items] == ["search", "found"]


@pytest.mark.parametrize(("agent", "found"), [("abc", True), ("x/../../outside", False)])
def test_an_agent_id_names_a_file_only_inside_the_folder(agent, found, session, tmp_path, open_path):
    session.reply(call := session.call("Task", prompt="search"))
    session.result(call, "found", toolUseResult={"agentId": agent})
    path = session.write(tmp_path / "project")
    (path.parent / "agent-x").mkdir()
    (path.parent / f"agent-{agent}.jsonl").write_text(session.text())
    assert (subagent_of(open_path(path)) is not None) == found
