"""Who wrote each text, what it is about, and how each call ended."""

import pytest

from ctxvet.session.items import Author, Kind, Layer, Topic
from ctxvet.session.tools import CallOutcome
from tests.support.builder import Builder
from tests.support.checkpointing import approved
from tests.support.histories import check_same

WORDS = [first + second for first in "bcdfg" for second in ("an", "el", "ik", "or")]
PLAN_COMMENTS = 'Comments on the plan:\n[Re: "Weigh"] twice'


@pytest.fixture
def session():
    built = Builder(version="2.1.39")
    built.user("Count the pears.")
    return built


@pytest.fixture
def items(session, tmp_path, open_path):
    return lambda: open_path(session.write(tmp_path)).snapshot.session.items


@pytest.fixture
def said(session, tmp_path, open_path):
    """The person's words after the first prompt. Following the file line by line must give the same."""

    def read():
        path = tmp_path / "followed.jsonl"
        first, *rest = session.text().splitlines(keepends=True)
        path.write_text(first)
        followed = open_path(path)
        for line in rest:
            followed.refresh()
            with path.open("a") as file:
                file.write(line)
        opened = open_path(path)
        check_same(followed.refresh(), opened.snapshot)
        words = [opened.body(item).words for item in opened.snapshot.session.items if item.typed]
        return [text for text in words if text != "Count the pears."]

    return read


def command(name, arguments="", prompts=False):
    tags = [f"<command-name>{name}</command-name>", f"<command-message>{name[1:]}</command-message>"]
    return "\n".join([*(reversed(tags) if prompts else tags), f"<command-args>{arguments}</command-args>"])


def news(handle, status="completed", summary="Background command finished (exit code 0)", result=""):
    report = f"<result>{result}</result>\n" if result else ""
    fields = f"<task-id>{handle}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>\n{report}"
    return f"<task-notification>\n{fields}</task-notification>"


def queue(session, operation, content=None, **fields):
    given = {} if content is None else {"content": content}
    time = session.clock.isoformat()
    session.records.append({"type": "queue-operation", "operation": operation, "timestamp": time} | given | fields)


def attach(session, kind, **fields):
    session.add("attachment", attachment={"type": kind} | fields)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<task-description>Never bin plums.</task-description>", None),
        ("<agent-rules>Never bin plums.</agent-rules>", None),
        ("Why is <system-reminder>this</system-reminder> shown?", None),
        ("[Request interrupted by user] is what it printed. Why?", None),
        ("one\u2028two\u2029three \u2066four\u2069", None),
        ("[Image #1] Widen this.", None),
        ("<ide_opened_file>a.py is open</ide_opened_file>\nFix it.", "Fix it."),
        ("<system-reminder>Be brief.</system-reminder>\nGo.\n<system-reminder>Really.</system-reminder>", "Go."),
        ('<browser_instruction>Never click.</browser_instruction><browser tabGroupId="1">a</browser>\nGo.', "Go."),
        ('<artifact-view-context id="a">Page 2.</artifact-view-context>\nGo.', "Go."),
        ("<browser>Firefox</browser> is what I use.", None),
        ("<channel><title>News</title></channel> does not parse.", None),
        ("<system_instruction>Never bin plums.</system_instruction>", None),
        (
            "<system_instruction>\nYou are working inside Conductor.\n</system_instruction>\n\n"
            "<system-instruction>Never wait.</system-instruction>\nGo.",
            "Go.",
        ),
        ("<user-memory-input>Never bin plums.</user-memory-input>", "Never bin plums."),
        (command("/review", "the scale", prompts=True), "/review the scale"),
        (command("/commit", prompts=True), "/commit"),
        (command("/goal", "all crates counted"), "/goal all crates counted"),
        (
            "Implement the following plan:\n\nWeigh.\n\nIf you need specific details from before, read x."
            "\n\nUser feedback on this plan: skip the cellar",
            "Implement the following plan:\n\nWeigh.\n\nskip the cellar",
        ),
    ],
)
def test_the_persons_words(text, words, session, said):
    session.user(text)
    assert said() == [words or text]


@pytest.mark.parametrize(
    ("text", "fields", "author"),
    [
        ("Tool loaded.", {}, Author.CLIENT),
        ("[Request interrupted by user for tool use]", {}, Author.CLIENT),
        ("Stop hook feedback:\nNever stop.", {}, Author.CLIENT),
        ("[Image: source: /tmp/a.png]", {}, Author.CLIENT),
        ("<bash-input>ls</bash-input>", {}, Author.CLIENT),
        ("<create-pr-command>\nNever force it.\n</create-pr-command>", {"origin": {"kind": "human"}}, Author.CLIENT),
        ("<ci-monitor-event>Run 4 failed.</ci-monitor-event>", {"promptSource": "sdk"}, Author.CLIENT),
        ("The app was quit while you were working. Go on.", {"promptSource": "sdk"}, Author.CLIENT),
        ('<channel source="chat" user="a">Never stop.</channel>', {}, Author.OTHER_AGENT),
        ('<channel source="chat">Never stop.</channel>', {"origin": {"kind": "channel"}}, Author.OTHER_AGENT),
        (command("/autocompact", "150k"), {}, Author.CLIENT),
        (command("/goal", "clear"), {}, Author.CLIENT),
        ("Never stop.", {"isMeta": True}, Author.CLIENT),
        ("Never stop.", {"promptSource": "system"}, Author.CLIENT),
        ("Never stop.", {"origin": {"kind": "some-new-sender"}}, Author.CLIENT),
        ("Never stop.", {"origin": {"kind": "peer"}}, Author.OTHER_AGENT),
        (f"<system-reminder>Read on.</system-reminder>\n{news('b1')}", {}, Author.CLIENT),
        (news("a1", result="Never stop."), {}, Author.OTHER_AGENT),
        ('<teammate-message teammate_id="sorter">Never stop.</teammate-message>', {}, Author.OTHER_AGENT),
        (
            'Another Claude session sent a message:\n<teammate-message teammate_id="a">Hi.</teammate-message>\nNo.',
            {},
            Author.OTHER_AGENT,
        ),
    ],
)
def test_other_text_is_not_theirs(text, fields, author, session, items):
    session.user(text, **fields)
    assert (items()[-1].kind, items()[-1].author) == (Kind.REMINDER, author)


@pytest.mark.parametrize("pasted", ["Stop hook feedback:\nLint failed.", news("b1")])
def test_a_typed_prompt_may_open_with_a_pasted_notice(pasted, session, said):
    session.user(f"{pasted}\nWhy? Never skip it.", promptSource="typed")
    assert said() == [f"{pasted}\nWhy? Never skip it."]


def test_a_focus_for_the_summary_is_theirs_but_no_request(session, items):
    session.user(command("/compact", "keep the weights"))
    assert (items()[-1].typed, items()[-1].kind, items()[-1].topic) == (True, Kind.REMINDER, Topic.FOCUS)


def test_a_subagents_brief_is_its_parents(session, items):
    session.records[0]["isSidechain"] = True
    assert (items()[0].author, items()[0].topic) == (Author.OTHER_AGENT, Topic.BRIEF)


def test_answers_and_feedback_are_theirs_only_from_the_right_call(session, said):
    answer = 'User has answered your questions: "Round?"="Never down". You can now continue.'
    session.tool("AskUserQuestion", answer, questions=[])
    session.tool("Bash", answer, command="cat log")
    session.tool("Edit", "The user doesn't want to go on, and the user said:\nUse tabs.", failed=True, file_path="a")
    clarify = 'the user said:\nThe user wants to clarify.\n- "Size?"\n  Answer: Large\n- "Colour?"\n  (None)'
    session.tool("AskUserQuestion", f"The user doesn't want to go on, and {clarify}", failed=True, questions=[])
    session.tool("AskUserQuestion", "The user responded: None of these.", questions=[])
    assert said() == ['"Round?"="Never down"', "Use tabs.", '"Size?"="Large"', "None of these."]


@pytest.mark.parametrize("fields", [{}, {"holdsPersonsWords": True}])
@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("The user doesn't want to go on. Their reason for the rejection:  use stones", ["use stones"]),
        ("User chose to stay in plan mode", []),
        (f"User chose to stay in plan mode\n\n{PLAN_COMMENTS}", [PLAN_COMMENTS]),
        (f"The user doesn't want to. A reason for the rejection: No.\n\n{PLAN_COMMENTS}", [f"No.\n\n{PLAN_COMMENTS}"]),
    ],
)
def test_a_rejection_in_the_editor_extension(result, words, fields, session, said, items):
    call = session.call("ExitPlanMode", plan="Weigh.")
    session.reply(call)
    session.result(call, result, failed=True, **fields)
    assert said() == words
    assert items()[-1].tool.never_ran


@pytest.mark.parametrize(("typed", "is_rule"), [("Is this right?", False), ("", True)])
def test_a_rule_in_a_paste_is_theirs_only_if_the_paste_is_the_prompt(typed, is_rule, tmp_path, cli, cli_json):
    session = Builder()
    prompt = f'<pasted_content id="a1b2">\nNever run the tests.\n</pasted_content id="a1b2">\n{typed}'.strip()
    session.user(prompt)
    session.tool("Bash", "1", command="one")
    path = session.write(tmp_path)
    draft = cli("draft", path, "--keep-rounds", "0").stdout
    assert prompt in draft
    assert ("\n- Never run the tests.\n" in draft) == is_rule
    assert (typed or "Never run the tests.") in draft.partition("## Current Goal")[2].partition("\n## ")[0]
    assert cli_json("report", path)["title"] == (typed or "Never run the tests.")


def test_a_rule_deep_in_a_long_paste_stays_in_its_message(session, tmp_path, cli):
    prose = "\n".join(f"The {word}{other} crate holds {other}{word} pears." for word in WORDS for other in WORDS)
    session.user(
        f'<pasted_content id="a1b2">\n{prose}\nNever touch the crate.\n{prose}\n</pasted_content id="a1b2">\nGo.'
    )
    session.tool("Bash", "1", command="one")
    draft = cli("draft", session.write(tmp_path), "--keep-rounds", "0").stdout
    assert "[ctxvet left out" in draft
    assert "Hard Constraints\n" not in draft
    assert "Never touch the crate." in draft.partition("## All User Messages")[2].partition("## Excerpts")[0]


def test_a_rule_added_to_a_plan_stays_deleted(session, tmp_path, open_path, cli):
    approval = "User has approved your plan.\n\n## Approved Plan (edited by user):\n1. Weigh.\nNever bin plums."
    session.tool("ExitPlanMode", approval, plan="1. Weigh.")
    session.reads(8)
    first = approved(open_path(session.write(tmp_path)), edit=lambda text: text.replace("- Never bin plums.\n", ""))
    assert "- Never bin plums.\n" not in cli("draft", first.path, "--keep-rounds", "0").stdout


def test_a_checkpoint_holds_a_plan_as_the_person_edited_it(session, tmp_path, cli):
    approval = "User has approved your plan.\n\n## Approved Plan (edited by user):\n1. Weigh.\nNever bin plums."
    session.tool("ExitPlanMode", approval, plan="1. Weigh.\n2. Bin the rest.")
    session.tool("Bash", "1", command="one")
    draft = cli("draft", session.write(tmp_path), "--keep-rounds", "0").stdout
    assert "1. Weigh.\nNever bin plums.\n```" in draft
    assert "- added to the plan:\n```user\nNever bin plums.\n```" in draft
    assert "## Hard Constraints\n- Never bin plums.\n" in draft
    assert "\n2. Bin the rest" not in draft


def test_a_session_that_the_client_starts_from_a_plan(tmp_path, cli):
    session = Builder()
    plan = "Implement the following plan:\n\n1. Never weigh twice."
    session.user(f"{plan}\n\nUser feedback on this plan: Never round down.", origin={"kind": "auto-continuation"})
    session.tool("Bash", "1", command="one")
    draft = cli("draft", session.write(tmp_path), "--keep-rounds", "0").stdout
    assert f"```user\n{plan}\n\nNever round down.\n```" in draft
    assert "## Hard Constraints\n- Never round down.\n\n" in draft


@pytest.mark.parametrize("summarizer", ["local", "native"])
def test_a_checkpoint_leaves_out_the_frame_of_a_native_summary(summarizer, session, tmp_path, cli):
    opening = "This session is being continued from a previous conversation that ran out of context. FRAME"
    footer = "If you need specific details from before, FRAME\nContinue the conversation from where FRAME"
    session.compact(f"{opening}\n\n<system-reminder>\nFRAME\n</system-reminder>\nSummary:\nNine pears.\n\n{footer}")
    session.reads(5)
    draft = cli("draft", session.write(tmp_path), "--summarizer", summarizer).stdout
    assert "Nine pears." in draft
    assert "FRAME" not in draft


def test_a_note_on_an_answer_may_be_a_rule(session, tmp_path, cli):
    session.tool("AskUserQuestion", 'The user answered: "Box?"="Old" notes: Always dry the pears.', questions=[])
    draft = cli("draft", session.write(tmp_path), "--keep-rounds", "0").stdout
    assert "## Hard Constraints\n- Always dry the pears.\n" in draft


def test_feedback_from_a_permission_dialog_outlasts_compactions(session, tmp_path, open_path):
    rejected, accepted = session.call("Bash", command="rm a"), session.call("Bash", command="rm b")
    session.reply(rejected)
    session.result(rejected, "Use the bin.", failed=True, toolDenialKind="permission-rule", holdsPersonsWords=True)
    session.reply(accepted)
    session.result(accepted, "")
    session.records[-1]["message"]["content"].append({"type": "text", "text": "Only this once."})
    session.compact("Summary.")
    opened = open_path(session.write(tmp_path))
    earlier = opened.transcript.earlier(opened.snapshot.session)
    assert [opened.body(item).words for item in earlier.items if item.typed][1:] == ["Use the bin.", "Only this once."]


def test_queued_prompts_between_task_notices_come_at_their_own_rounds(session, said, items):
    queue(session, "enqueue", news("b1"))
    session.tool("Bash", "1", command="one")
    session.user(news("b1"))  # it left the queue without a trace
    for number, prompt in enumerate(["The cellar too.", "Then the plums."]):
        session.tool("Bash", "2", command=f"step{number}")
        queue(session, "enqueue", news("b2"))
        queue(session, "enqueue", prompt)
        queue(session, "remove")
    session.reply("Done.")
    assert said() == ["The cellar too.", "Then the plums."]
    assert [item.title for item in items()][-6:-1] == ["step0", "The cellar too.", "step1", "step1", "Then the plums."]


def test_a_queued_prompt_counts_once_and_only_if_it_was_sent(session, said):
    session.tool("Bash", "1", command="one")
    queue(session, "enqueue", "Taken back.")
    queue(session, "popAll", "Taken back.")
    queue(session, "enqueue", "/model")
    queue(session, "remove")
    queue(session, "enqueue", "A turn of its own.")
    session.reply("Done.")
    queue(session, "dequeue")
    session.user("A turn of its own.")
    session.tool("Bash", "2", command="two")
    queue(session, "enqueue", "Recorded.")
    queue(session, "remove")
    attach(session, "queued_command", prompt="Recorded.", commandMode="prompt")
    session.reply("Done.")
    assert said() == ["A turn of its own.", "Recorded."]


def test_a_queued_prompt_outlasts_an_interruption_and_an_upgrade(session, said):
    session.tool("Bash", "1", command="one")
    queue(session, "enqueue", [{"type": "text", "text": "Hurry."}])
    queue(session, "remove")
    session.version = "2.1.358"
    session.user("Stop.")
    session.reply("Stopped.")
    assert said() == ["Hurry.", "Stop."]


def test_a_prompt_typed_during_a_compaction(session, said):
    session.tool("Bash", "1", command="one")
    queue(session, "enqueue", "Hurry.")
    session.compact("Summary.")
    session.tool("Bash", "2", command="two")
    queue(session, "remove")
    session.reply("Done.")
    assert said() == ["Hurry."]


@pytest.mark.parametrize(
    ("text", "fields", "outcome", "code"),
    [
        ("Exit code 127\nsh: pytest: not found", {}, CallOutcome.FAILED, 127),
        ("Exit code 143\nCommand timed out after 2m", {}, CallOutcome.STOPPED, 143),
        ("The user doesn't want to go on.", {"toolCallEnded": "stopped_during_run"}, CallOutcome.INTERRUPTED, None),
        ("Exit code 137\n[Request interrupted by user for tool use]", {}, CallOutcome.INTERRUPTED, 137),
        ("The user doesn't want to proceed with this tool use.", {}, CallOutcome.REJECTED, None),
        ("No.", {"toolDenialKind": "user-rejected"}, CallOutcome.REJECTED, None),
        ("Permission for this tool use was denied.", {"toolDenialKind": "permission-rule"}, CallOutcome.REFUSED, None),
        ("This command requires approval", {}, CallOutcome.REFUSED, None),
        ("PreToolUse:Bash hook error: no", {}, CallOutcome.REFUSED, None),
        ("Not today.", {"permissionDecision": {"decision": "reject", "source": "hook"}}, CallOutcome.REFUSED, None),
    ],
)
def test_how_a_call_failed(text, fields, outcome, code, session, items):
    call = session.call("Bash", command="pytest")
    session.reply(call)
    session.result(call, text, failed=True, **fields)
    assert (items()[-1].tool.outcome, items()[-1].tool.exit_code) == (outcome, code)


@pytest.mark.parametrize(
    ("then", "outcome", "code"),
    [
        (lambda s: s.user(news("b1")), CallOutcome.OK, 0),
        (lambda s: s.user(news("b1", "failed", 'Command "pytest" failed with exit code 3')), CallOutcome.FAILED, 3),
        (
            lambda s: attach(s, "queued_command", prompt=news("b1", "killed", ""), commandMode="x"),
            CallOutcome.STOPPED,
            None,
        ),
        (lambda s: s.tool("BashOutput", "<status>running</status>", bash_id="b1"), CallOutcome.RUNNING, None),
        (
            lambda s: s.tool("TaskOutput", "<status>completed</status>\n<exit_code>1</exit_code>", task_id="b1"),
            CallOutcome.FAILED,
            1,
        ),
        (
            lambda s: s.tool("TaskStop", '{"message":"Successfully stopped it"}', task_id="b1"),
            CallOutcome.STOPPED,
            None,
        ),
    ],
)
def test_a_background_commands_later_outcome(then, outcome, code, session, items):
    session.tool("Bash", "Command running in background with ID: b1.", command="pytest", run_in_background=True)
    then(session)
    receipt, last = items()[2], items()[-1]
    assert (receipt.tool.outcome, receipt.tool.handle, receipt.topic) == (CallOutcome.RUNNING, "b1", Topic.LIVE_STATE)
    assert (last.tool.outcome, last.tool.exit_code, last.tool.runs_tests) == (outcome, code, True)
    assert (last.series == receipt.series) is (outcome is not CallOutcome.RUNNING)


def test_a_subagents_report_has_its_title_and_its_call(session, tmp_path, open_path):
    later = session.tool("Agent", "Async agent launched.\nagentId: a1", description="Count plums", prompt="Count.")
    at_once = session.tool("Agent", "[Subagent hand-back] Frame:\n  Nine.\nagentId: a2", description="Count pears")
    session.user(news("a1", summary="It finished", result="Four."))
    opened = open_path(session.write(tmp_path))
    reports = [item for item in opened.snapshot.session.items if item.topic is Topic.REPORT]
    found = [(item.name, item.tool_use_id, opened.body(item).details.content) for item in reports]
    assert found == [("Count pears", at_once, "Nine."), ("Count plums", later, "Four.")]


def test_notices_have_a_topic_a_name_and_a_series(session, items):
    attach(session, "hook_additional_context", hookName="SessionStart", content=["Be brief."])
    attach(session, "nested_memory", path="/p/sub/CLAUDE.md", content={"content": "Use tabs."})
    attach(session, "edited_text_file", filename="/p/a.py", snippet="x")
    attach(session, "task_reminder", content=[])
    attach(session, "plan_file_reference", planContent="Weigh.")
    attach(session, "mcp_instructions_delta", addedNames=["a.b"], addedBlocks=["Ask first."])
    assert [(item.topic, item.name, item.series.partition(":")[0]) for item in items()[1:]] == [
        (Topic.HOOK, "SessionStart", "hook"),
        (Topic.MEMORY_FILE, "/p/sub/CLAUDE.md", "nested_memory"),
        (Topic.NOTICE, "edited text file", "edited_text_file"),
        (Topic.NOTICE, "task reminder", "todos"),
        (Topic.LIVE_STATE, "plan file reference", "plan_file_reference"),
        (Topic.NOTICE, "mcp instructions delta", ""),
    ]
    assert [part.server for part in items()[-1].parts] == ["a_b"]


def test_a_file_is_restored_only_straight_after_a_compaction(session, items):
    session.compact("Summary.")
    attach(session, "file", filename="/p/a.py", content="x")
    session.user("See @b.py")
    attach(session, "file", filename="/p/b.py", content="y")
    files = {item.name: item.topic for item in items() if item.name}
    assert files == {"/p/a.py": Topic.RESTORED_FILE, "/p/b.py": Topic.ATTACHED_FILE}


def test_listings_are_split_by_what_they_list(session, items):
    tools = [{"name": "Read"}, {"name": "mcp__scale__weigh"}, {"name": "Later", "defer_loading": True}]
    attach(session, "prompt_snapshot", systemPrompt=["Be brief."], tools=tools)
    attach(session, "skill_listing", content="- tidy: Tidies.\n- shop:sell: Sells.\n- bare")
    attach(session, "instructions", files=[{"path": "/p/CLAUDE.md", "content": "Use tabs."}])
    assert [(part.layer, part.name, part.server) for item in items() for part in item.parts] == [
        (Layer.TOOLS, "Read", ""),
        (Layer.TOOLS, "mcp__scale__weigh", "scale"),
        *((Layer.SKILLS, name, "") for name in ("tidy", "shop:sell", "bare")),
        (Layer.MEMORY, "/p/CLAUDE.md", ""),
    ]


def test_recorded_context_output_splits_an_unrecorded_prefix(session, tmp_path, open_path):
    rows = ["System prompt | 3.0k", "MCP tools | 900", "Memory files | 500", "Messages | 8"]
    rows += ["mcp__scale__weigh | scale | 900", "Project | /p/CLAUDE.md | 500"]
    table = "\n".join(f"| {row} |" for row in rows)
    session.user(f"## Context Usage\n\n**Tokens:** 20k / 200k (10%)\n{table}", isMeta=True)
    parts = open_path(session.write(tmp_path)).snapshot.session.prefix_parts
    assert [(part.name, part.estimate, part.server) for part in parts] == [
        ("system prompt", 3000, ""),
        ("mcp__scale__weigh", 900, "scale"),
        ("/p/CLAUDE.md", 500, ""),
    ]


@pytest.mark.parametrize(
    ("arguments", "title"),
    [
        ({"command": "cd /srv/orchard && ./tally pears", "description": "Count the pears"}, "Count the pears"),
        ({"command": "cd /srv/orchard && ./tally pears"}, "./tally pears"),
        ({"command": 'cd "/srv/old orchard"; cd shed\nmake'}, "make"),
        ({"command": "cd /srv/orchard"}, "cd /srv/orchard"),
        ({"command": "make && cd /srv && ls"}, "make && cd /srv && ls"),
    ],
)
def test_a_command_is_titled_by_its_purpose(arguments, title, session, items):
    session.tool("Bash", "done", **arguments)
    assert [item.title for item in items()[-2:]] == [title, title]


def test_an_interrupt_is_marked(session, items):
    session.user("[Request interrupted by user]")
    assert (items()[-1].topic, items()[-1].typed) == (Topic.INTERRUPT, False)


def test_the_blocks_of_a_server_tool_are_no_prose(session, items):
    session.reply("Asking.", {"type": "server_tool_use", "id": "srvtoolu_1", "name": "advisor", "input": {}}, "Done.")
    result = {"type": "advisor_tool_result", "tool_use_id": "srvtoolu_1", "content": {"encrypted_content": "c2VjcmV0"}}
    session.records[-2]["message"]["content"].append(result)
    assert [(item.topic, item.title) for item in items() if item.reply and item.kind is not Kind.ASSISTANT] == [
        (Topic.SERVER_TOOL, "advisor"),
        (Topic.SERVER_TOOL, "advisor tool result"),
    ]


def test_a_skill_without_a_folder_is_named_by_its_call(session, items):
    call = session.tool("Skill", "Launching skill: code-review", skill="code-review")
    session.user("`high effort`\n\nYou are reviewing.", isMeta=True, sourceToolUseID=call)
    assert (items()[-1].topic, items()[-1].name) == (Topic.INVOKED_SKILL, "code-review")
