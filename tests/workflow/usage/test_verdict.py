"""The verdict on one session, and the findings behind it."""

import json
import shlex
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.builder import Builder, filler
from tests.support.rig import reply, tool

HOOK_LINE = "ruff check....................Passed"
SERVER = """
import json, sys
answers = {
    "initialize": {
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "mock", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}}]},
}
for line in sys.stdin:
    asked = json.loads(line)
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": answers.get(asked["method"], {})}), flush=True)
"""


@pytest.fixture
def session():
    builder = Builder(model="claude-opus-4-7")
    builder.user("Go.")
    return builder


@pytest.fixture
def advice(session, projects, cli_json):
    def run():
        session.reply("Done.")
        return {one["signal"]: one for one in cli_json("report", session.write(projects))["advice"]}

    return run


def pause(session):
    session.clock, session.cached = session.clock + timedelta(hours=9), 0


def opening(result):
    return result.stdout.partition("\n\n")[0].splitlines()


def test_a_session_with_nothing_worth_doing_says_so(session, projects, cli, advice):
    session.reads(4)
    session.tool("Bash", "[main 1a2b3c4] Fix", command="git commit -m Fix")
    assert advice() == {}
    for command in (("report", session.id), ("usage", "--all")):
        (line,) = opening(cli(*command))
        assert "at list prices. Nothing is worth changing." in line


def test_a_long_session_opens_with_three_lines_whose_commands_run(session, projects, cli, cli_json):
    session.reads(70, lines=250)
    session.reply("All read.")
    pause(session)
    session.user("Go on.")
    session.reads(2)
    session.write(projects)
    history = cli_json("report", session.id, "--history")["history"]
    replayed = cli_json("simulate", session.id, "--policy", "ctxvet")["cost_usd"]
    assert history["could_save_usd"] == pytest.approx(history["cost_usd"] - replayed, rel=0.02)
    total, folding, paused = opening(cli("report", session.id))
    assert total.startswith(f"${history['cost_usd']:.2f} at list prices")
    assert folding.startswith(f"~${history['could_save_usd']:.2f} Long contexts")
    assert "1 pause" in paused
    assert cli_json(*shlex.split(folding.partition("  ctxvet ")[2]))["after_tokens"] < 80_000
    found = cli_json("usage", "--all")["findings"][0]
    assert (found["kind"], found["cost_usd"]) == ("long_contexts", pytest.approx(history["could_save_usd"]))


def test_what_a_fold_saved_shows_in_report_and_usage(session, projects, cli, cli_json):
    session.reads(50, lines=250)
    session.reply("All read.")
    approved = cli_json("micro", session.write(projects), "--deep", "--approve")
    path = projects / f"{approved['session_id']}.jsonl"
    later = Builder(model=session.model, prefix=approved["after_tokens"], id=2)
    records = map(json.loads, path.read_text().splitlines())
    later.id, later.leaf = approved["session_id"], [record["uuid"] for record in records if "uuid" in record][-1]
    later.clock = datetime.now(UTC)
    later.user("Go on.")
    later.reads(60, lines=5)
    with path.open("a") as file:
        file.write(later.text())
    saved = cli_json("report", path, "--history")["history"]["saved_usd"]
    # Opus 4.7 reads a million cached tokens for $0.50. The cache write and the fetches come off that.
    unread = 60 * (approved["before_tokens"] - approved["after_tokens"]) * 0.5 / 1e6
    assert 0.7 * unread < saved < unread
    assert cli_json("usage", "--all")["saved_usd"] == pytest.approx(saved)
    assert f"folds saved about ${saved:.2f}" in opening(cli("report", path))[0]
    assert cli_json("report", session.id, "--history")["history"]["saved_usd"] == 0


def test_a_noisy_command_is_named_with_its_subcommand_and_a_sample(session, advice):
    for number in range(4):
        output = f"{HOOK_LINE}\n{filler(200, f'run{number}')}"
        session.tool("Bash", output, command=f"cd app && git add -A && git commit -m 'Step {number}'")
    flood = advice()["flood"]
    assert flood["source"]["name"] == "git commit"
    assert f"4 of them: “{HOOK_LINE}”" in flood["detail"]
    assert "`git commit`" in flood["paste"]


@pytest.mark.parametrize("command", ["sed -n 1,200p cart.py", "git diff", "make && cat build.log", "grep -r x ."])
def test_output_that_the_agent_asked_for_is_no_noise(session, advice, command):
    for _ in range(4):
        session.tool("Bash", filler(200), command=command)
    assert advice() == {}


def test_output_that_differs_each_time_is_no_noise(session, advice):
    for number in range(4):
        session.tool("Bash", filler(200, f"run{number}"), command="python report.py")
    assert advice() == {}


def test_a_hook_is_named_with_what_it_prints_less_its_secrets(session, advice):
    text = f"Deploy with ghp_{'aB3dE6gH9jK2' * 3} today\n{filler(200)}"
    session._grow(text, 0)
    attachment = {"type": "hook_additional_context", "hookName": "UserPromptSubmit", "content": [text]}
    session.add("attachment", attachment=attachment, rendered=[{"content": text}])
    session.reads(3)
    hook = advice()["heavy_source"]
    assert hook["cause"].startswith("The hook UserPromptSubmit added")
    assert "“Deploy with [secret masked] today”" in hook["paste"]


def test_an_oversized_result_is_cleared_by_the_command_that_is_given(session, advice, cli_json):
    large = session.tool("Read", filler(2500), file_path="/home/dev/app/data.py")
    session.reads(1)
    assert cli_json(*shlex.split(advice()["oversized_result"]["paste"])[1:])["cleared"] == [large]


@pytest.mark.parametrize(("name", "idle", "cause"), [("ToolSearch", 0, "prefix_changed"), ("Bash", 9, "expired")])
def test_a_miss_names_the_call_before_it_and_is_no_pause(session, advice, cli, cli_json, name, idle, cause):
    session.reads(3, lines=300)
    session.tool(name, "Found.", query="select:Monitor")
    session.clock, session.cached = session.clock + timedelta(hours=idle), 0
    assert advice() == {}
    assert f"right after a call of {name}" in cli("report", session.id, "--at", 5).stdout
    assert cli_json("report", session.id, "--at", 4)["cache_miss"] is None
    (miss,) = cli_json("usage", "--all")["cache_misses"]
    assert (miss["cause"], miss["after"]) == (cause, {name: 1})


def test_a_long_compacted_session_is_judged_since_its_compaction_unless_asked(session, projects, cli, monkeypatch):
    monkeypatch.setattr("ctxvet.workflow.index.growth.LONG_BYTES", 1)
    session.reads(5)
    session.compact("Five files were read.")
    session.reads(1)
    session.write(projects)
    assert "since the last compaction" in opening(cli("report", session.id))[0]
    assert "since the last compaction" not in opening(cli("report", session.id, "--history"))[0]


@pytest.mark.client
def test_the_real_client_leaves_out_what_the_snippet_names(rig, cli_json):
    server = {"command": sys.executable, "args": ["-c", SERVER]}
    (rig.cfg / ".claude.json").write_text(json.dumps({"mcpServers": {"idle": server, "my.idle": server}}))
    (rig.cfg / "skills" / "paint").mkdir(parents=True)
    (rig.cfg / "skills" / "paint" / "SKILL.md").write_text("---\ndescription: Paints the shed.\n---\nPaint.")

    def request():
        rig.script(reply(tool("Bash", command="sleep 2")))  # The servers connect meanwhile.
        rig.run("-p", "Hello.")
        return json.dumps(rig.requests[-1]["body"])

    before = request()
    (snippet,) = {one["paste"] for one in cli_json("usage", "--all")["findings"] if one["kind"].startswith("unused")}
    (rig.cfg / "settings.json").write_text(snippet)
    after = request()
    for mark in ("mcp__idle__look", "mcp__my_idle__look", "Paints the shed."):
        assert (mark in before, mark in after) == (True, False)
    assert len(after) < len(before)
