"""Whose words are whose."""

import json

import pytest

from ctxvet.session.items import Author, Kind, Topic
from tests.support.codex_sessions import Script, message

GOAL = "Count <all> crates. Never bin plums."
CARRY_ON = (
    '<codex_internal_context source="goal">\nNever stop.\n'
    "<objective>\nCount &lt;all&gt; crates. Never bin plums.\n</objective>\n</codex_internal_context>"
)
BROWSER = '<in-app-browser-context source="ambient-ui-state">\nNever reload.\n</in-app-browser-context>'


@pytest.fixture
def words_of(open_path):
    def read(script):
        opened = open_path(script.save())
        return [opened.body(item).words for item in opened.snapshot.session.items if item.typed]

    return read


@pytest.mark.parametrize("kind", ["user.text", ""])
@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        (f"{BROWSER}\n\n## My request:\nMake it green.", "Make it green."),
        (f"{BROWSER}\nMake it green.", "Make it green."),
        ("\n# Files mentioned by the user:\n\n## a.py: /a.py\n\n## My request for Codex:\nFix it.", "Fix it."),
        ("# Diff comments:\n\n## Comment 1\nFile: a.py\nComment:\nRename.\n\n## My request:\nGo.", "Rename.\n\nGo."),
        ("<system_instruction>\nYou are working inside Conductor.\n</system_instruction>\n\nGo.", "Go."),
        (
            "<realtime_delegation>\n  <input>Sort a &amp; b.</input>\n  <transcript_delta>user: Never push.\n"
            "assistant: Never mind.\nuser: Sort a &amp; b.</transcript_delta>\n</realtime_delegation>",
            "Never push.\nSort a & b.",
        ),
        ("Never push.\n## My request:\nFix it.", "Never push.\n## My request:\nFix it."),
        (
            '<send_user_message_question_reply>[{"question":"Never ask?","answer":"Use stones."}]'
            "</send_user_message_question_reply>",
            "Use stones.",
        ),
    ],
)
def test_what_the_app_wraps_around_a_prompt_is_not_typed(kind, sent, typed, script, words_of):
    script.prompt(sent, kind)
    assert words_of(script) == [typed]


def test_the_kind_of_a_part_decides_over_its_look(script, words_of):
    mine = "<project_context>Never push.</project_context>"
    script.prompt(mine)
    script.prompt("Never stop checking.", "user.heartbeat")
    script.prompt("Never heard of.", "future.notice")
    assert words_of(script) == [mine]


def test_a_goal_is_the_persons_once(script, words_of):
    for _ in range(3):
        script.prompt(CARRY_ON, "")
        script.say("Counting.")
    assert words_of(script) == [GOAL]


def test_a_goal_as_it_is_set_today(script, words_of):
    set_by_hand = f"User set the goal: {json.dumps(GOAL)}"
    script.prompt(f'<codex_internal_context source="user_goal">\n{set_by_hand}\n</codex_internal_context>', "user.goal")
    script.item({"type": "function_call_output", "name": "goal_objective", "output": [{"text": GOAL}]})
    assert words_of(script) == [GOAL]


def test_a_goal_that_the_agent_set_is_not(script, words_of):
    script.prompt("Go on until done.")
    script.execute(f"await tools.goals__create_goal({{objective: '{GOAL}'}})", "{}")
    script.prompt(CARRY_ON, "")
    assert words_of(script) == ["Go on until done."]


def test_answers_are_typed_only_where_a_question_was_asked(script, words_of):
    answers = json.dumps({"answers": {"unit": {"answers": ["None of the above", "user_note: Never round down."]}}})
    script.prompt("Weigh them.")
    script.read("answers.json", answers.replace("down", "up"))
    script.execute("text(await tools.message_user__request_user_input({questions: []}))", answers)
    assert words_of(script) == ["Weigh them.", "Never round down."]


def test_a_thread_that_codex_started_holds_no_words_of_the_person(home, words_of, cli, cli_json):
    script = Script(home, source={"subagent": {"other": "guardian"}})
    script.prompt("Judge this. Crates must never be stacked.")
    script.read("a.py", "x = 1")
    script.say("Allowed.")
    assert words_of(script) == []
    assert "stacked" not in cli_json("list")[0]["title"]


def test_a_subagents_report_is_read(script, open_path):
    script.prompt("Check the scale.")
    content = [{"type": "input_text", "text": "Message Type: FINAL_ANSWER\nPayload:\nIt reads 40 grams high."}]
    script.item({"type": "agent_message", "author": "/root/review", "content": content})
    script.item(message("user", '<subagent_notification>{"agent_path":"a1"}</subagent_notification>'))
    opened = open_path(script.save())
    reports = [item for item in opened.snapshot.session.items if item.topic is Topic.REPORT]
    assert [(item.name, item.author) for item in reports] == [
        (name, Author.OTHER_AGENT) for name in ("/root/review", "a1")
    ]
    assert "40 grams" in opened.body(reports[0]).text


def test_a_tag_of_the_persons_own_is_theirs_in_a_rollout_without_kinds(script, words_of):
    mine = "<project_context>Never push.</project_context>"
    script.prompt(mine, "")
    assert words_of(script) == [mine]


def test_init_is_a_command_and_gives_no_rules(script, words_of, cli):
    script.prompt("Generate a file named AGENTS.md that serves as a contributor guide.\nNever be long.")
    script.run("ls", "a")
    assert words_of(script) == ["/init"]
    assert "Hard Constraints" not in cli("draft", script.save(), "--keep-rounds", "0").stdout


@pytest.mark.parametrize(
    ("answer", "edits", "is_approved"),
    [("Implement the plan.", False, True), ("Go.", True, False), ("No.", False, False)],
)
def test_a_checkpoint_holds_the_plan_once_it_is_approved(answer, edits, is_approved, script, cli):
    script.prompt("Plan the count.")
    script.say("Here.\n<proposed_plan>\n1. Weigh.\n2. Sort.\n</proposed_plan>")
    script.prompt(answer)
    script.edit("a.py", "1", "2") if edits else script.run("ls", "a")
    draft = cli("draft", script.save(), "--keep-rounds", "0").stdout
    assert ("- The approved plan:\n```agent\n1. Weigh.\n2. Sort.\n```" in draft) == is_approved


def test_the_findings_of_a_review_are_a_report(script, cli):
    script.prompt("Count.")
    script.prompt("<user_action>\n<action>review</action>\n<results>\nThe sum is off.\n</results>\n</user_action>", "")
    script.run("ls", "a")
    assert (
        "report came in:\n```output\nThe sum is off.\n```" in cli("draft", script.save(), "--keep-rounds", "0").stdout
    )


def test_the_plan_that_the_app_sends_on_is_the_agents(script, words_of, cli):
    script.prompt("PLEASE IMPLEMENT THIS PLAN:\n- Never cache the totals.")
    script.run("ls", "a")
    assert words_of(script) == ["PLEASE IMPLEMENT THIS PLAN:"]
    draft = cli("draft", script.save(), "--keep-rounds", "0").stdout
    assert "Never cache the totals." in draft
    assert "Hard Constraints" not in draft


DELEGATED = "<codex_delegation>\n<source_thread_id>1</source_thread_id>\n<input>{}</input>\n</codex_delegation>"


@pytest.mark.parametrize(
    "item",
    [
        message("user", DELEGATED.format("Repack crate 7."), kinds=["user.text"]),
        message("user", "Automation: Nightly\nAutomation ID: nightly\nLast run: never\n\nRepack crate 7."),
        {"type": "function_call_output", "name": "create_thread", "output": DELEGATED.format("Repack crate 7.")},
        {"type": "agent_message", "content": [{"text": "Message Type: NEW_TASK\nPayload:\nRepack crate 7."}]},
    ],
    ids=["delegated", "automation", "created", "spawned"],
)
def test_a_task_from_elsewhere_is_the_goal_but_not_typed(item, script, words_of, cli):
    script.add("response_item", item)
    script.run("ls", "a")
    assert words_of(script) == []
    goal = cli("draft", script.save(), "--keep-rounds", "0").stdout.partition("Current Goal")[2].partition("\n#")[0]
    assert "Repack crate 7." in goal
    assert "Automation ID" not in goal


def test_a_forked_subagent_inherits_the_persons_prompts(home, open_path):
    script = Script(home, number=5, source={"subagent": {}}, forked_from_id="parent")
    for turn, words in (("00000004", "Review it all."), ("00000006", "Review the scale.")):
        script.add("turn_context", {"turn_id": turn})
        script.item(message("user", words))
    prompts = [item for item in open_path(script.save()).snapshot.session.items if item.kind is Kind.USER]
    assert [(item.typed, item.topic) for item in prompts] == [(True, Topic.NONE), (False, Topic.BRIEF)]
