"""What rows mean."""

import base64
import json

import pytest

from ctxvet.session.items import Author, Kind, Topic
from ctxvet.session.tools import CallOutcome, Role, TodoStatus
from tests.contract.story import tell
from tests.support.cases import case
from tests.support.opencode_rig import PIXEL


@pytest.fixture
def items(script, open_path):
    return lambda: open_path(script.save()).snapshot.session.items


def test_only_prompts_and_answers_are_the_persons(script, open_path):
    notes = {"mime": "text/plain", "name": "notes.txt", "data": base64.b64encode(b"Never do it.").decode()}
    script.prompt("Look.", files=[notes], skills=[{"name": "review", "text": "Always review."}])
    script.add("synthetic", text="Plan mode is on.")
    script.add("system", text="The date has changed.")
    script.add("shell", command="ls", status="exited", output={"output": "a.py"})
    script.add("shell", command="serve", status="running", metadata={"background": True})
    script.call("question", {"questions": []}, 'It was answered: "Port?"="8443"', answers=[["8443"]])
    opened = open_path(script.save())
    items = opened.snapshot.session.items
    assert [opened.body(item).words for item in items if item.author is Author.PERSON] == ["Look.", "8443"]
    topics = [Topic.INVOKED_SKILL, Topic.NONE, Topic.ATTACHED_FILE, Topic.NOTICE, Topic.NOTICE, Topic.NOTICE]
    assert [item.topic for item in items[:-2]] == topics
    assert opened.body(items[2]).text.endswith("Never do it.")


def test_a_background_command_is_live_until_its_news_comes(script, items, open_path):
    script.call("shell", {"command": "pytest", "background": True}, "Moved.", status="running", shellID="sh_1")
    assert (items()[-1].tool.outcome, items()[-1].topic) == (CallOutcome.RUNNING, Topic.LIVE_STATE)
    opened = open_path(script.save())
    opened.refresh()
    assert "still running" in "".join(opened.agent.not_carried(opened.transcript))
    news = {"source": "shell", "shellID": "sh_1", "state": "completed", "exit": 1}
    script.add("synthetic", text="1 failed", metadata=news)
    facts = items()[-1].tool
    assert (facts.outcome, facts.exit_code, facts.runs_tests) == (CallOutcome.FAILED, 1, True)


@pytest.mark.parametrize(
    ("kind", "message", "outcome", "typed"),
    [
        ("permission.rejected", "Permission denied: shell", CallOutcome.REFUSED, False),
        ("permission.rejected", "Use the bin.", CallOutcome.REJECTED, True),
        ("tool.execution", "No such file.", CallOutcome.FAILED, False),
        ("aborted", "Stopped.", CallOutcome.INTERRUPTED, False),
        ("aborted", "The user declined it", CallOutcome.REJECTED, False),
    ],
)
def test_how_a_call_failed(kind, message, outcome, typed, script, items):
    state = {"status": "error", "input": {"command": "rm x"}, "error": {"type": kind, "message": message}}
    script.reply([{"type": "tool", "id": "c", "name": "shell", "state": state, "time": {"ran": 1}}])
    assert (items()[-1].tool.outcome, items()[-1].typed) == (outcome, typed)


def test_tools_of_the_first_version_keep_their_meaning(script, open_path):
    script.call("read", {"filePath": "/a.py", "offset": 5, "limit": 10}, "text")
    script.call("todowrite", {"todos": [{"content": "Fix it", "status": "in_progress"}]}, "ok")
    opened = open_path(script.save())
    read, _, todo, _ = opened.snapshot.session.items
    assert (read.tool.role, read.path, read.tool.line_range) == (Role.READ, "/a.py", range(5, 15))
    assert [(each.text, each.status) for each in opened.body(todo).details.todos] == [
        ("Fix it", TodoStatus.IN_PROGRESS)
    ]


def test_the_reasoning_of_a_failed_reply_is_not_sent(script, items):
    script.reply([{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": "Half"}], error={"type": "aborted"})
    assert [item.kind for item in items()] == [Kind.ASSISTANT]


def test_a_picture_that_is_stored_apart_is_found(script, open_path):
    script.prompt("See.", files=[{"mime": "image/png", "uri": "media:abc", "source": {"type": "inline"}}])
    with script.database() as database:
        database.execute("insert into blob values ('abc', ?)", (base64.b64decode(PIXEL),))
    opened = open_path(script.save())
    assert opened.body(opened.snapshot.session.items[1]).media[0].base64 == PIXEL


def test_an_undo_in_the_client_hides_its_rows_at_once(script, texts_of, cli_json):
    script.prompt("One.")
    script.say("Yes.")
    undone = script.prompt("Two.")
    script.say("No.")
    session = script.save()
    with script.database() as database:
        database.execute("update session_v2 set revert = ?", (json.dumps({"messageID": undone}),))
    assert texts_of(session) == ["One.", "Yes."]
    assert cli_json("report", session)["last_request_tokens"] == script.sent[0]


def test_a_providers_summary_holds_only_for_its_model(script, texts_of):
    script.prompt("One.")
    script.say("Yes.")
    kept = [{"role": "user", "content": [{"type": "text", "text": "Kept."}]}]
    script.compact("", native={"messages": kept})
    assert texts_of(script.save()) == ["Kept."]
    script.add("model-switched", model={"id": "other", "providerID": "openai"})
    assert texts_of(script.save()) == ["One.", "Yes."]


def test_a_failed_compaction_changes_nothing(script, texts_of):
    before = texts_of(tell(script).save())
    script.add("compaction", status="failed", reason="auto", error={"type": "aborted"})
    assert texts_of(script.save()) == before


@pytest.mark.parametrize(
    ("config", "window", "trigger"),
    [
        ("{}", 272_000, 231_200),
        ('{"compaction": {"buffer": "10%"}}', 272_000, 244_800),
        ('\ufeff{ // mine\r\n"$schema": "https://x/y", /* a */ "compaction": {"buffer": 2000,},}', 272_000, 270_000),
        ('{"provider": {"openai": {"models": {"gpt-5": {"limit": {"context": 90000}}}}}}', 90_000, 74_000),
        ('{"providers": {"openai": {"models": {"gpt-5": {"limit": {"input": 20000}}}}}}', 20_000, 17_000),
        ('{"compaction": {"auto": false}}', 272_000, None),
    ],
)
def test_the_window_and_trigger_follow_its_config_and_catalogue(config, window, trigger, script, home, cli_json):
    script.prompt("Hello.")
    script.say("Hello.")
    catalogue = {"openai": {"models": {"gpt-5": {"limit": {"context": 400_000, "input": 272_000}}}}}
    with script.database() as database:
        stored = json.dumps({"body": json.dumps(catalogue)})
        database.execute("insert into kv values ('models-dev:v2:catalog', ?, 0)", (stored,))
    (home / ".config/opencode").mkdir(parents=True)
    (home / ".config/opencode/opencode.jsonc").write_text(config, encoding="utf-8")
    report = cli_json("report", script.save())
    assert (report["window"], report["thresholds"].get("auto_compact")) == (window, trigger)


@pytest.mark.parametrize(("name", "whole"), [("shell/p/sh_1.out", "all of it"), ("auth.json", None)])
def test_a_cut_output_is_read_only_from_the_clients_outputs(name, whole, script, open_path):
    file = script.store.parent / name
    file.parent.mkdir(parents=True)
    file.write_text("all of it")
    script.run("seq 9", f"9\n\n[showing lines 9-9 of 9; full output saved to {file}]")
    opened = open_path(script.save())
    assert opened.transcript.whole_output(opened.snapshot.session.items[-1]) == whole


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[search-mode]\nSearch widely.\n\n[analyze-mode]\nThink.\n---\nNEVER guess.\n\n---\n\nFind it.", "Find it."),
        ("<ultrawork-mode>\nGo.\n\n---\n\nNEVER stop.\n</ultrawork-mode>\n\n---\n\n\n\n---\n\nFind it.", "Find it."),
        ("Find it.\n\n---\n\n[search-mode]\nNEVER settle.", "Find it."),
        ("[search-mode]\nGo.\n\n---\n\nOne.\n\n---\n\nTwo.", "One.\n\n---\n\nTwo."),
        ("[SYSTEM DIRECTIVE: OH-MY-OPENCODE - TODO CONTINUATION]\nNever stop.", ""),
        ("<system-reminder>\nA task has ended.\n</system-reminder>\n<!-- OMO_INTERNAL_INITIATOR -->", ""),
        ("<command-instruction>\nNever.\n</command-instruction>\n<user-request>Tidy.</user-request>", "Tidy."),
        ("[search-mode] is slow. Why?\n\n---\n\nLog", "[search-mode] is slow. Why?\n\n---\n\nLog"),
    ],
)
def test_a_plugins_directives_are_not_the_persons(text, words, script, open_path):
    script.prompt(text)
    opened = open_path(script.save())
    (item,) = opened.snapshot.session.items
    assert (item.typed, opened.body(item).words.strip(), opened.body(item).text) == (bool(words), words, text)


def test_a_prompt_under_a_plugins_directive_is_drafted_alone(cli):
    draft = cli("draft", case("opencode-plugin-a"), "--keep-rounds", 0).stdout
    assert "Find where pears are counted." in draft
    assert "NEVER settle" not in draft


def test_what_a_subagent_was_told_is_its_brief(open_path):
    prompts = [item for item in open_path(case("brief-followup-a")).snapshot.session.items if item.kind is Kind.USER]
    assert {(item.topic, item.typed) for item in prompts} == {(Topic.BRIEF, False)}


def test_the_recorded_cost_counts_where_no_price_is_known(script, cli_json):
    script.model = {"id": "acme-coder-2", "providerID": "acme"}
    script.prompt("Count.")
    script.reply([{"type": "text", "text": "One."}], cost=0.02)
    script.prompt("Again.")
    script.reply([{"type": "text", "text": "Two."}], cost=0.019)
    assert cli_json("report", script.save(), "--history")["history"]["cost_usd"] == pytest.approx(0.039)
