"""A written session has its original's state and files."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.builder import Builder
from tests.support.checkpointing import approved, working_session

OUTPUT = "line of a large output\n" * 5000


def records(path, kind):
    found = map(json.loads, Path(path).read_bytes().splitlines())
    return [record for record in found if kind in (record["type"], record.get("attachment", {}).get("type"))]


@pytest.fixture(params=["micro", "deep", "checkpoint"])
def approve(request, cli_json, open_path):
    if request.param == "checkpoint":
        return lambda path: approved(open_path(path)).path
    rule = ["--deep"] if request.param == "deep" else ["--keep", 0]
    return lambda path: Path(cli_json("micro", path, *rule, "--approve")["path"])


def test_state_is_carried_whether_or_not_its_type_is_known(projects, approve):
    session = working_session()
    session.add("attachment", attachment={"type": "goal_status", "met": False, "condition": "all counted"})
    for mode in ("plan", "acceptEdits", "plan"):
        session.records.append({"type": "permission-mode", "permissionMode": mode, "sessionId": session.id})
    session.records += [
        {"type": "worktree-state", "worktreeSession": {"sessionId": session.id}, "sessionId": session.id},
        {"type": "of-a-later-client", "value": 7, "sessionId": session.id},
        {"type": "last-prompt", "lastPrompt": "old words", "sessionId": session.id},
        {"type": "api-request-blob", "text": "old words"},
    ]
    session.user("Go on.")
    session.reads(12)
    session.reply("Done.")
    result = approve(session.write(projects))
    assert records(result, "permission-mode")[-1]["permissionMode"] == "plan"
    assert records(result, "worktree-state")[0]["worktreeSession"] == {"sessionId": result.stem}
    assert records(result, "of-a-later-client") == [{"type": "of-a-later-client", "value": 7, "sessionId": result.stem}]
    assert len(records(result, "goal_status")) == 1
    assert "old words" not in result.read_text()


def test_the_model_is_named_where_no_reply_is_kept(projects, tmp_path, cli, cli_json):
    session = working_session()
    session.add("attachment", attachment={"type": "model"}, rendered=[{"content": "You are a model."}])
    session.reply("Done.")
    (draft := tmp_path / "draft.md").write_text(
        cli("draft", session.write(projects), "--keep-rounds", 0).stdout, "utf-8"
    )
    outcome = cli_json("approve", draft)
    (marker,) = records(outcome["path"], "assistant")
    assert (marker["message"]["model"], marker["message"]["content"]) == (session.model, [])
    assert len(records(outcome["path"], "model")) == 1
    report = cli_json("report", outcome["path"], "--history")
    assert (report["context_tokens"], report["history"]["calls"]) == (outcome["after_tokens"], [])


@pytest.mark.parametrize(("moved_to", "resumed_in"), [("new", "new"), ("old/.claude/worktrees/pears", "old")])
def test_a_session_is_resumed_in_the_folder_that_it_moved_to(moved_to, resumed_in, projects, tmp_path, cli_json):
    (tmp_path / moved_to).mkdir(parents=True)
    session = Builder(cwd=str(tmp_path / "old"))
    session.user("Count.")
    session.records.append({"type": "relocated", "relocatedCwd": str(tmp_path / moved_to), "sessionId": session.id})
    session.reads(8)
    outcome = cli_json("micro", session.write(projects), "--deep", "--approve")
    assert outcome["resume_command"].startswith(f"cd {tmp_path / resumed_in} && ")


def test_files_that_change_in_place_are_copied_and_the_large_ones_take_no_room(projects, home, approve, cli_json):
    source = working_session().write(projects)
    places = ("tasks/{}/1.json", "file-history/{}/a@v1", "todos/{0}-agent-{0}.json", "of-a-later-client/{}/x")
    places += (f"projects/{projects.name}/{{}}/subagents/agent-a.jsonl",)
    for place in places:
        (path := home / ".claude" / place.format(source.stem)).parent.mkdir(parents=True)
        path.write_text(place)
        os.utime(path, (1000, 1000))
    result = approve(source)
    for place, names in zip(places, (1, 2, 1, 1, 1), strict=True):
        copy = home / ".claude" / place.format(result.stem)
        assert (copy.read_text(), copy.stat().st_nlink) == (place, names)
    assert (home / ".claude" / places[1].format(result.stem)).stat().st_mtime == 1000
    again = cli_json("micro", result, "--keep", 0, "--approve")["session_id"]
    assert (home / ".claude" / places[-1].format(again)).samefile(home / ".claude" / places[-1].format(result.stem))


def test_a_linked_output_is_new_enough_for_the_clients_clean_up(projects, cli_json):
    source = working_session().write(projects)
    (output := source.with_suffix("") / "tool-results" / "b1.txt").parent.mkdir(parents=True)
    output.write_text(OUTPUT)
    os.utime(output, (1000, 1000))
    result = Path(cli_json("micro", source, "--approve")["path"])
    assert (result.with_suffix("") / "tool-results" / "b1.txt").stat().st_mtime >= source.stat().st_mtime


def test_a_folder_that_only_shares_the_name_of_a_file_is_left_alone(tmp_path, cli_json):
    source = working_session().write(tmp_path).rename(tmp_path / "app.jsonl")
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "main.py").write_text("")
    assert not Path(cli_json("micro", source, "--approve")["path"]).with_suffix("").exists()


def test_a_large_output_outlives_the_original(projects, cli, cli_json, open_path):
    session = working_session()
    saved = projects / session.id / "tool-results" / "b1.txt"
    saved.parent.mkdir(parents=True)
    saved.write_text(OUTPUT)
    preview = f"<persisted-output>\nToo large. Full output saved to: {saved}\n\n{OUTPUT[:2000]}</persisted-output>"
    session.tool("Bash", preview, command="make")
    session.reply("Done.")
    source = session.write(projects)
    outcome = cli_json("micro", source, "--keep", 0, "--approve")
    assert not Path(outcome["path"]).with_suffix("").exists()
    shutil.rmtree(source.with_suffix(""))
    source.unlink()
    archived = cli_json("log")[0]["archived_artifacts"]
    assert [Path(artifact["path"]).read_text() for artifact in archived if artifact["type"] == "whole_output"] == [
        OUTPUT
    ]
    back = Path(cli_json("undo")["path"])
    named = records(back, "user")[-1]["message"]["content"][0]["content"].split("saved to: ")[1].partition("\n")[0]
    assert Path(named).read_text() == OUTPUT


def test_what_stays_behind_is_said_before_approval(projects, home, cli, cli_json):
    source = working_session().write(projects)
    assert cli_json("micro", source)["not_carried"] == []
    (home / ".claude" / "sessions").mkdir()
    (home / ".claude" / "sessions" / "1.json").write_text(json.dumps({"pid": os.getpid(), "sessionId": source.stem}))
    assert "running shells" in cli_json("micro", source)["not_carried"][0]
    assert "running shells" in cli("approve", "-", "--check", stdin=cli("draft", source).stdout).output


def test_a_session_that_its_client_moves_is_still_followed_and_approved(projects, tmp_path, open_path, cli, cli_json):
    session = working_session()
    followed = open_path(path := session.write(projects))
    calls = len(followed.history().calls)
    followed.refresh()
    (draft := tmp_path / "draft.md").write_text(cli("draft", path).stdout, encoding="utf-8")
    (moved := projects.with_name("worktree")).mkdir()
    path.rename(moved / path.name)
    session.reply("In the worktree.")
    session.write(moved)
    assert followed.refresh().session.items[-1].title == "In the worktree."
    assert (followed.path.parent, len(followed.history().calls)) == (moved, calls + 1)
    assert Path(cli_json("approve", draft)["path"]).parent == moved
