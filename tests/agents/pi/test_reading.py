import json
from pathlib import Path

import pytest

from ctxvet.agents import registry
from ctxvet.session.items import Author, Kind, Layer
from ctxvet.session.tools import CallOutcome
from tests.contract.story import go_on, tell
from tests.support.agent_rig import write
from tests.support.pi_sessions import MODEL, Script, text, thinking


def test_only_the_live_branch_counts_and_following_sees_the_move(script, open_path, texts_of):
    script.prompt("One.")
    fork, tokens = script.say("First."), script.tokens
    script.prompt("Two.")
    script.say("Abandoned.")
    followed = open_path(script.save())
    assert followed.snapshot.entries
    script.go_back(fork, tokens)
    script.add("branch_summary", summary="Two was tried.")
    script.add("custom_message", customType="notes", content="From an extension.")
    script.add("custom", customType="state", data={})
    script.shell("ls", "secret", excludeFromContext=True)
    script.say("Last.")
    assert texts_of(script.save()) == ["One.", "First.", "Two was tried.", "From an extension.", "Last."]
    assert followed.refresh().entries == open_path(script.path).snapshot.entries
    assert [call.input for call in followed.history().calls] == script.sent


def test_the_latest_edit_counts_also_in_a_kept_tail(script, texts_of):
    script.prompt("Old.")
    script.say("Summarised.")
    kept = script.prompt("Kept.")
    omitted = script.say("Omitted.")
    script.add("context_edit", targetId=kept, replacement={"content": "First edit."})
    script.add("context_edit", targetId=omitted, replacement=None)
    script.compact("Summary.", kept)
    script.add("context_edit", targetId=kept, replacement={"content": "Second edit."})
    assert texts_of(script.save()) == ["Summary.", "Second edit."]


def test_aborted_replies_and_another_models_thinking_are_not_sent(script, texts_of, cli_json):
    script.prompt("One.")
    script.reply(thinking("Hm."), text("First."))
    script.prompt("Two.")
    script.reply(text("Cut off"), stop="aborted")
    assert texts_of(script.save()) == ["One.", "Hm.", "First.", "Two."]
    assert cli_json("report", script.path)["context_tokens"] == script.sent[-1]
    script.add("model_change", provider="openai", modelId="gpt-5")
    assert texts_of(script.save()) == ["One.", "First.", "Two."]


def test_words_outcomes_and_memory_files_are_typed(script, open_path):
    script.prompt('<skill name="pdf" location="/s/SKILL.md">\nAlways use pdfkit.\n</skill>\n\nRead it.')
    script.prompt('<file name="/a.md">\nNever mind.\n</file>\nExplain this.')
    script.shell("ls", "a.md")
    script.call("bash", {"command": "sleep 9"}, "Command timed out after 1 seconds", failed=True)
    script.call("read", {"path": "a.md"}, "Operation aborted", failed=True)
    opened = open_path(script.save())
    items = opened.snapshot.session.items
    words = [opened.body(item).words for item in items if item.author is Author.PERSON]
    assert words == ["/skill:pdf Read it.", "Explain this."]
    assert [item.tool.outcome for item in items if item.kind is Kind.TOOL_RESULT] == [
        CallOutcome.STOPPED,
        CallOutcome.REFUSED,
    ]
    assert [part.name for part in items[0].parts if part.layer is Layer.MEMORY] == ["/home/dev/app/AGENTS.md"]


def test_a_bom_crlf_and_blank_lines_change_nothing(script, cli_json, texts_of, tmp_path):
    clean = Path(go_on(tell(script)).save())
    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert texts_of(saved) == texts_of(clean)
    assert cli_json("report", saved)["layers"] == cli_json("report", clean)["layers"]


def test_a_damaged_line_loses_only_itself_and_approval_mends_the_chain(script, open_path, texts_of, approve):
    path = Path(tell(script).save())
    whole = texts_of(path)
    lines = path.read_bytes().splitlines(keepends=True)
    lines[7] = lines[7][:40] + b"\n"
    path.write_bytes(b"".join(lines))
    assert texts_of(path) == whole[:4] + whole[5:]
    assert [problem.line for problem in open_path(path).snapshot.session.problems] == [8]
    entries = list(map(json.loads, Path(approve("micro", path)["path"]).read_bytes().splitlines()))[1:]
    assert [entry["parentId"] for entry in entries] == [None, *(entry["id"] for entry in entries[:-1])]


def test_a_glance_reads_only_the_end_and_has_the_total(script, open_path):
    for _ in range(6):
        tell(script)
    script.add("session_info", name="Rounding")
    path = tell(script).save()
    glance, whole = open_path(path).glance(), open_path(path).snapshot
    assert glance.session.partial
    assert len(glance.session.items) < len(whole.session.items) / 4
    assert (glance.ledger.total, glance.session.title) == (whole.ledger.total, "Rounding")


def test_the_window_and_trigger_follow_its_files(script, home, cli_json):
    path, folder = tell(script).save(), home / ".pi/agent"

    def limits():
        report = cli_json("report", path)
        return report["window"], report["thresholds"].get("auto_compact")

    package = home / "lib/node_modules/@earendil-works"
    shipped = {"api": {f"chat:{MODEL}": {"id": MODEL, "contextWindow": 500_000}}}
    write(package / "pi-ai/dist/providers/data/anthropic.json", shipped)
    write(package / "pi-coding-agent/cli.js", "")
    (package / "pi-coding-agent/cli.js").chmod(0o755)
    (home / "bin/pi").symlink_to(package / "pi-coding-agent/cli.js")
    assert limits() == (500_000, 483_617)
    own = f'{{"providers": {{"anthropic": {{"modelOverrides": {{"{MODEL}": {{"contextWindow": 90000,}}}}}}}}}} // mine'
    write(folder / "models.json", own)
    write(folder / "settings.json", {"compaction": {"modelOverrides": {f"anthropic/{MODEL}": {"reserveTokens": 9}}}})
    assert limits() == (90_000, 89_992)
    write(folder / "settings.json", {"compaction": {"enabled": False}})
    assert limits() == (90_000, None)


def test_approval_carries_state_and_other_branches(script, approve):
    tell(script)
    script.add("thinking_level_change", thinkingLevel="high")
    script.add("label", targetId=script.leaf, label="here")
    script.add("of_a_later_version", value=[1])
    script.shell("ls", "a.md")
    written = Path(approve("deep", script.save())["path"]).read_bytes().splitlines()
    assert all(entry in map(json.loads, written) for entry in script.entries[2:])


@pytest.mark.parametrize("had_extensions", [False, True])
def test_uninstall_leaves_the_folder_as_it_was(had_extensions, script, home, cli):
    script.save()
    if had_extensions:
        (home / ".pi/agent/extensions").mkdir()
    before = sorted((home / ".pi").rglob("*"))
    cli("gate", "install", "--agent", "pi")
    assert registry.agent("pi").gate(home / "data", home / "config.toml").installation(home).plugin
    cli("gate", "uninstall", "--agent", "pi")
    assert sorted((home / ".pi").rglob("*")) == before


@pytest.mark.corpus
def test_real_files_give_their_recorded_totals_in_every_command(real_files, cli, cli_json, tmp_path):
    assert real_files
    for path in real_files.values():
        messages = (json.loads(line).get("message", {}) for line in path.read_bytes().splitlines())
        usages = (message["usage"] for message in messages if message.get("role") == "assistant")
        recorded = [size for usage in usages if (size := usage["input"] + usage["cacheRead"] + usage["cacheWrite"])]
        report = cli_json("report", path, "--history")
        assert [call["input_tokens"] for call in report["history"]["calls"]] == recorded
        assert sum(source["carried_tokens"] for source in report["sources"]) == sum(recorded)
        for number in range(1, len(recorded) + 1, 97):
            assert cli_json("report", path, "--at", number)["context_tokens"] == recorded[number - 1]
        for command in (("audit",), ("simulate",), ("search", "the")):
            cli(*command, path)


def test_a_secret_removed_from_the_draft_is_nowhere_in_the_new_file(script, cli, cli_json, tmp_path):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    script.prompt(f"Deploy with the token {secret} today.")
    script.say("Noted.")
    text = cli("draft", tell(script).save(), "--keep-rounds", 0).stdout
    assert secret in text
    draft = tmp_path / "draft.md"
    draft.write_text(text.replace(secret, "REMOVED"), encoding="utf-8")
    assert secret not in Path(cli_json("approve", draft)["path"]).read_text("utf-8")


@pytest.mark.parametrize(
    ("tool", "details", "output", "words"),
    [
        ("question", {"question": "Which?", "answer": "Plums."}, "User wrote: Plums.", "Plums."),
        ("questionnaire", {"answers": [{"id": "Q1", "label": "Red"}, {"label": "No"}]}, "Q1: Red\nQ2: No", "Red\nNo"),
        ("ask_user", {"response": {"kind": "answered", "text": "Later."}}, "User answered: Later.", "Later."),
        ("AskUserQuestion", {"answers": {"Which?": "Pears"}}, '"Which?"="Pears"', "Pears"),
        ("ask_user_question", None, "Only the plums.", "Only the plums."),
        ("question", {"question": "Which?", "answer": None}, "User cancelled the selection", ""),
        ("web_search", {"answer": "Plums."}, "Plums.", ""),
    ],
)
def test_an_answer_to_a_question_is_typed_and_outlasts_a_fold(tool, details, output, words, script, approve, open_path):
    script.prompt("Clean up.")
    script.call(tool, {"question": "Which?"}, output, details=details)
    opened = open_path(approve("deep", tell(script).save())["path"])
    results = [item for item in opened.snapshot.session.items if item.kind is Kind.TOOL_RESULT and item.typed]
    assert "".join(opened.body(item).words for item in results) == words


@pytest.mark.parametrize("name", ["subagent-scout-1a2b3c4d-1", "My survey"])
def test_a_subagents_brief_is_its_goal_and_not_the_persons(name, script, open_path, cli):
    script.add("session_info", name=name)
    script.prompt("Task: Survey the crates. Never edit files.")
    script.run("ls", "a")
    (prompt,) = [item for item in open_path(script.save()).snapshot.session.items if item.kind is Kind.USER]
    assert prompt.typed == (name == "My survey")
    goal = cli("draft", script.path, "--keep-rounds", 0).stdout.partition("Current Goal")[2].partition("\n#")[0]
    assert "Survey the crates." in goal


@pytest.mark.parametrize("kind", ["micro", "deep"])
def test_a_result_without_its_call_is_not_written(kind, script, approve, open_path):
    script.prompt("Go.")
    script.add("message", message={"role": "toolResult", "toolCallId": "lost", "content": [text("Lost.")]})
    written = open_path(approve(kind, tell(script).save())["path"]).snapshot.session.items
    assert "lost" not in {item.tool_use_id for item in written}


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": {"input": 1_000_000, "output": 9, "cost": {"total": 1.15}}},
        {"details": {"results": [{"model": "openai/gpt-5.5", "usage": {"input": 400_000, "cost": 1.15}}]}},
    ],
)
def test_a_tools_own_calls_cost_what_pi_recorded(fields, script, cli_json):
    script.prompt("Have it reviewed.")
    script.call("subagent", {"agent": "reviewer"}, "Fine.")
    script.save()
    before = cli_json("usage", "--all")["cost_usd"]
    script.add("message", message=script.entries[-1]["message"] | fields)
    script.save()
    assert cli_json("usage", "--all")["cost_usd"] == pytest.approx(before + 1.15, abs=0.001)


def test_a_model_without_a_list_price_costs_what_pi_recorded(script, cli_json):
    script.model = "acme-coder-2"
    script.prompt("Count.")
    script.say("Done.")
    script.entries[-1]["message"]["usage"]["cost"] = {"total": 0.039}
    script.save()
    assert cli_json("usage", "--all")["cost_usd"] == pytest.approx(0.039)


@pytest.mark.parametrize("place", ["extensions/mine.ts", "npm/node_modules/@acme/squeeze/src/index.ts"])
def test_status_names_another_extension_that_compacts(place, script, home, cli):
    script.save()
    write(home / ".pi/agent" / place, 'pi.on("session_before_compact", summarise)')
    cli("gate", "install", "--agent", "pi")
    (note,) = registry.agent("pi").gate(home / "data", home / "config.toml").installation(home).notes
    assert place in note


@pytest.mark.parametrize("is_fork", [True, False])
def test_pins_follow_a_fork_but_not_a_session_that_only_names_its_parent(is_fork, script, home, cli):
    cli("memory", tell(script).save(), "--pin", "The staging port is 8443.")
    child = Script(home, number=2)
    child.entries[0]["parentSession"] = str(script.path)
    if not is_fork:
        child.entries[1]["id"] = child.entries[2]["parentId"] = "afresh"
    assert ("8443" in cli("draft", tell(child).save()).stdout) == is_fork
