"""The real client resumes an approved session as it resumes the original, but for the context."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ctxvet.agents.claude_code.agent import ClaudeCode
from tests.support.gated import read_call
from tests.support.rig import Terminal, reply, text, tool
from tests.support.tmux import wait_until

pytestmark = pytest.mark.client

TOOLS = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_TASKS": "1", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
LOADED = "select:TaskCreate,TaskList,CronCreate,CronList,EnterPlanMode,EnterWorktree,SendMessage"


def turn(rig, terminal, prompt, *calls):
    """Returns the main requests that the turn made."""
    first = len(rig.requests)
    rig.script(*map(reply, calls), reply(text(f"DONE-{prompt}")))
    terminal.say(prompt, settle=0)
    terminal.wait_for(f"DONE-{prompt}")
    return [request["body"] for request in rig.requests[first:] if request["kind"] == "main"]


def recorded(rig):
    """A session in a worktree and in plan mode, with a name, a to-do, a scheduled job, edits and a plan."""
    (rig.cwd / "sub").mkdir()
    (rig.cwd / "sub" / "CLAUDE.md").write_text("NESTED-RULE\n")
    (rig.cwd / "sub" / "a.py").write_text("x=1\n")
    commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(commit, shell=True, cwd=rig.cwd, env=rig.env, check=True)
    allowed = ["Bash", "Edit", "Write", "Read", "EnterWorktree"]
    (rig.cfg / "settings.json").write_text(json.dumps({"permissions": {"allow": allowed}}))
    code = str(rig.cwd / ".claude" / "worktrees" / "pears" / "sub" / "a.py")
    with Terminal(rig, env=TOOLS) as terminal:
        turn(
            rig,
            terminal,
            "one",
            tool("ToolSearch", query=LOADED, max_results=9),
            tool("EnterWorktree", name="pears"),
            tool("TaskCreate", subject="TODO-ONE", description="count"),
            tool("CronCreate", cron="3 4 1 1 *", prompt="CRON-PROMPT"),
            tool("Read", file_path=code),
            *(tool("Bash", command=f"seq {start} 2000") for start in range(8)),
        )
        terminal.say("/rename pearname", settle=0)
        terminal.wait_for("renamed")
        edit = tool("Edit", file_path=code, old_string="x=1", new_string="x=2")
        sent = turn(rig, terminal, "two", edit, tool("EnterPlanMode"))
        plan = re.search(r"/[^\s\"]+/plans/[\w-]+\.md", json.dumps(sent[-1]["messages"]))[0]
        turn(rig, terminal, "three", tool("Write", file_path=plan, content="PLAN-TEXT"))
        (source,) = rig.cfg.glob("projects/*/*.jsonl")
        wait_until(lambda: b"DONE-three" in source.read_bytes())
    wait_until(lambda: not ClaudeCode().running())
    return source, Path(code)


def how_it_runs(rig, terminal):
    terminal.wait_for("mode on")
    footer = terminal.screen().rstrip().split("\n")[-5:]
    sent = turn(rig, terminal, "probe", tool("Bash", command="pwd"), tool("TaskList"), tool("CronList"))
    blocks = [block for message in sent[-1]["messages"] for block in message["content"] if isinstance(block, dict)]
    folder, todos, jobs = [str(block["content"]) for block in blocks if block["type"] == "tool_result"][-3:]
    return {
        "mode": re.search(r"\w+ mode on", footer[-1])[0],
        "name": "pearname" in "".join(footer),
        "model": sent[0]["model"],
        "system": sent[0]["system"][1:],  # the first block is a billing header
        "tools": sent[0]["tools"],
        "folder": folder,
        "to-dos": todos,
        "job": "CRON-PROMPT" in jobs,
        "nested rule": "NESTED-RULE" in json.dumps(sent[0]),
        "plan file": set(re.findall(r"plans/[\w-]+\.md", json.dumps(sent[0]["messages"]))),
    }


def test_mode_worktree_tools_to_dos_jobs_name_plan_and_rewind(rig, cli, cli_json):
    source, code = recorded(rig)
    draft = cli("draft", source, "--keep-rounds", 0).stdout
    checkpoint = json.loads(cli("approve", "-", "--json", stdin=draft).stdout)
    deep, micro = (cli_json("micro", source, *rule, "--approve") for rule in (["--deep"], ["--keep", 0]))
    with Terminal(rig, "--resume", source.stem, env=TOOLS, mode=None) as terminal:
        original = how_it_runs(rig, terminal)
    assert (original["mode"], original["folder"]) == ("plan mode on", str(code.parents[1]))
    assert all(original.values())
    assert "TODO-ONE" in original["to-dos"]

    for path in rig.cfg.glob(f"*/{source.stem}"):  # as the client's clean-up would
        shutil.rmtree(path)
    for outcome in (checkpoint, micro, deep):
        with Terminal(rig, "--resume", outcome["session_id"], env=TOOLS, mode=None) as terminal:
            assert how_it_runs(rig, terminal) == original
            if outcome is deep:
                rewind(terminal, "two")
                wait_until(lambda: code.read_text() == "x=1\n")


def rewind(terminal, prompt):
    """Restore the code and the conversation to just before this prompt."""
    terminal.say("/rewind", settle=0)
    terminal.wait_for(r"\(current\)")
    while not re.search(f"❯ {prompt}\\b", (before := terminal.screen()).partition("Restore the code")[2]):
        terminal.press("Up")
        wait_until(lambda before=before: terminal.screen() != before)
    terminal.press("Enter")
    terminal.wait_for("Restore code and conversation")
    wait_until(lambda: terminal.press("Enter") or "Restore code and" not in terminal.screen())


def run(rig, prompt, *arguments):
    """One headless turn: its session's id, and its main requests."""
    first = len(rig.requests)
    done = rig.run("-p", "--output-format", "json", *arguments, stdin=prompt)
    assert done.returncode == 0, done.stdout + done.stderr
    sent = [request["body"] for request in rig.requests[first:] if request["kind"] == "main"]
    return json.loads(done.stdout)["session_id"], sent


def checkpointed(cli, session):
    draft = cli("draft", session, "--keep-rounds", 0).stdout
    return json.loads(cli("approve", "-", "--json", stdin=draft).stdout)["session_id"]


@pytest.mark.parametrize("tail", [(), ("--keep-rounds", 0)])
def test_a_checkpoint_keeps_the_model_and_its_window(tail, rig, cli, cli_json):
    rig.script(*(reply(read_call(rig, name)) for name in "abcdefgh"))
    rig.run("-p", "--model", "claude-sonnet-4-6[1m]", stdin="Go.")
    path = original = next(rig.sessions.glob("*.jsonl"))
    for _ in range(2):  # also of a session that ctxvet wrote
        (draft := rig.root / "draft.md").write_text(cli("draft", path, *tail).stdout, encoding="utf-8")
        path = cli_json("approve", draft, "--out", rig.root / "out")["path"]
    assert cli_json("report", path)["window"] == 1_000_000
    requests, _ = rig.resume(path)
    (sent,) = (request for request in requests if request["kind"] == "main")
    rig.run("-p", "--resume", original.stem, stdin="Go on.")
    assert (sent["body"]["model"], sent["beta"]) == ("claude-sonnet-4-6", rig.requests[-1]["beta"])
    assert json.dumps(sent["body"]).count("1M context") == json.dumps(rig.requests[-1]["body"]).count("1M context")
    assert sent["body"]["messages"][0]["role"] == "user"
    assert all(message["content"] for message in sent["body"]["messages"])


def test_an_agent_keeps_its_few_tools(rig, cli):
    (rig.cfg / "agents").mkdir()
    (rig.cfg / "agents" / "auditor.md").write_text("---\nname: auditor\ndescription: a\ntools: Read\n---\nAUDITOR\n")
    session, _ = run(rig, "Look around.", "--agent", "auditor")
    for resumed in (checkpointed(cli, session), session):
        sent = run(rig, "PROBE", "--resume", resumed)[1][0]
        assert [found["name"] for found in sent["tools"] if not found.get("defer_loading")] == ["Read"]
        assert "AUDITOR" in json.dumps(sent["system"])


def test_a_subagent_can_be_continued_after_the_original_is_deleted(rig, cli):
    rig.script(reply(tool("Agent", description="count", prompt="SUB-PROMPT", subagent_type="general-purpose")))
    session, _ = run(rig, "Delegate.")
    (subagent,) = rig.sessions.glob("*/subagents/agent-*.jsonl")
    result = checkpointed(cli, session)
    shutil.rmtree(rig.sessions / session)
    message = tool("SendMessage", to=subagent.stem.removeprefix("agent-"), message="SUB-AGAIN", summary="again")
    rig.script(reply(message))
    openings = [json.dumps(sent["messages"][0]) for sent in run(rig, "Ask again.", "--resume", result)[1]]
    assert any("SUB-PROMPT" in opening and "ctxvet checkpoint" not in opening for opening in openings)


def test_a_fork_has_the_pins_and_the_rules_from_before_a_compaction(rig, cli):
    session, _ = run(rig, "Count them. Never bin plums.")
    cli("memory", session, "--pin", "PINNED-TEXT")
    for prompt in ("Go on.", "/compact", "And on."):
        run(rig, prompt, "--resume", session)
    fork, _ = run(rig, "Another way.", "--resume", session, "--fork-session")
    assert b"Never bin plums." not in (rig.sessions / f"{fork}.jsonl").read_bytes()
    draft = cli("draft", fork, "--keep-rounds", 0).stdout
    assert "PINNED-TEXT" in draft
    assert "Never bin plums." in draft


def test_undo_keeps_the_work_in_a_fork_of_the_result(rig, cli, cli_json):
    session, _ = run(rig, "FIRST-PROMPT")
    run(rig, "FORKED-PROMPT", "--resume", checkpointed(cli, session), "--fork-session")
    sent = json.dumps(run(rig, "PROBE", "--resume", cli_json("undo")["session_id"])[1][0]["messages"])
    assert re.findall(r"FIRST-PROMPT|FORKED-PROMPT|PROBE|ctxvet checkpoint", sent) == [
        *("FIRST-PROMPT", "FORKED-PROMPT", "PROBE")
    ]
