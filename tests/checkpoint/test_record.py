"""The record that code writes: what it says for a fact, what it quotes, and how large it is."""

import pytest

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.agenda import drop_rule
from ctxvet.checkpoint.draft import Draft
from ctxvet.compaction.apply import apply
from ctxvet.compaction.plan import Fate, Plan
from ctxvet.compaction.room import assumed_checkpoint
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder, filler
from tests.support.cases import case
from tests.support.checkpointing import append, approved, context_text, continuing, drafter_for, working_session

KEY = "sk-ant-api03-" + "a1B2" * 10
TICKET = "\n".join(f"Step {number}: sort crate {number} by weight." for number in range(60))


@pytest.fixture
def sections(open_path, tmp_path):
    """Drafts a builder's session, or an open one, with no tail."""

    def of(session):
        opened = session if isinstance(session, OpenSession) else open_path(session.write(tmp_path))
        snapshot = opened.refresh()
        return doc.parse(Drafter(opened, snapshot, last=snapshot.session.items[-1].id).local().text)

    return of


def test_the_goal_quotes_the_first_request_and_the_latest_in_order(sections):
    session = working_session("One.", "Two.", "Three.", "go on", "Four.", "Five.", "go on", "One.")
    assert sections(session)[doc.GOAL] == [
        "- First request on record: One.",
        *(f"- Later request: {text}" for text in ("Four.", "Five.", "go on")),
        "- Latest request: One.",
    ]


def test_a_delegated_threads_task_is_its_goal_and_not_the_persons(sections, open_path):
    briefs = ["Find the three most common crate sizes", "Please finish and send the result."]
    found = sections(open_path(case("brief-followup-a")))
    assert all(brief in entry for brief, entry in zip(briefs, found[doc.GOAL], strict=True))
    assert all(entry.startswith("- Brief from another agent") for entry in found[doc.GOAL])
    assert doc.MESSAGES not in found


def test_a_request_that_the_client_repeats_after_its_summary_is_not_a_new_one(sections, open_path):
    found = sections(open_path(case("codex-answered")))
    assert [entry[:15] for entry in found[doc.RECENT][1:]] == ["- The user wrot", "- Call: exec_co", "- The agent sai"]
    assert (len(found[doc.GOAL]), doc.NEXT in found) == (1, False)


@pytest.mark.parametrize(
    ("command", "code", "opening"),
    [
        ("pytest -q 2>&1", 1, "- Last test command (exit code 1): `pytest -q 2>&1`"),
        ("cd app && pytest", 2, "- Last test command (exit code 2): `cd app && pytest`"),
        ("pytest", 0, "- Last test command: `pytest`"),
        ("pytest | grep FAILED", 1, "- Last test command: `pytest | grep FAILED`"),
        ("make && pytest", 2, "- Last test command: `make && pytest`"),
        ("pytest\nexit 3", 3, "- Last test command: `pytest ↵ exit 3`"),
    ],
)
def test_a_test_run_has_an_exit_code_only_if_that_is_the_runners(command, code, opening, sections):
    session = working_session()
    session.tool("Bash", "1 failed", command="pytest")
    output = "\n".join(map(str, range(50)))
    session.tool("Bash", f"Exit code {code}\n{output}" if code else output, failed=bool(code), command=command)
    end = "\n".join(map(str, range(30, 50)))
    assert sections(session)[doc.TOOLS] == [f"{opening}, whose output ends:\n```output\n{end}\n```"]


def test_the_state_of_the_work_is_read_back_and_kept_up_to_date(sections, open_path, tmp_path):
    session = working_session()
    session.tool("Bash", "3 passed", command="pytest")
    session.tool("Edit", "ok", file_path=f"{session.cwd}/cart.py", new_string="x")
    session.tool("Edit", "no match", failed=True, file_path="tax.py", new_string="x")
    session.tool("Bash", "Exit code 1\n[main 1a2b3c4] Round\nrejected", failed=True, command="git commit && git push")
    session.tool("Bash", "", command="git commit -qm 'Tidy up'")
    session.tool("Bash", "Exit code 1\nhook failed", failed=True, command="git commit -m 'Never made'")
    for job in ("b1", "b2"):
        session.tool("Bash", f"Command running in background with ID: {job}", command=f"make {job}")
    for number, subject in enumerate(("Weigh", "Sort"), 1):
        session.tool("TaskCreate", f"Task #{number} created", subject=subject)
    session.tool("TaskUpdate", "ok", taskId="2", status="in_progress")
    session.reads(12)
    first = sections(session)
    commits = ["- Commit [main 1a2b3c4] Round", "- Commit command, with no hash at hand: Tidy up"]
    assert first[doc.CODE] == ["- Changed `cart.py`", *commits]
    assert first[doc.NEXT] == ["- To do #1: Weigh", "- To do #2 (in progress): Sort"]
    assert first[doc.TOOLS][0] == "- Running when last seen: job `b1`: `make b1`"
    assert first[doc.TOOLS][-1] == "- Files were edited after that test command."
    after = approved(open_path(session.write(tmp_path)))
    state = (doc.CODE, doc.TOOLS, doc.NEXT)
    assert [sections(after)[heading] for heading in state] == [first[heading] for heading in state]
    more = continuing(after.path, 1)
    more.user("<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>")
    more.tool("TaskUpdate", "ok", taskId="1", status="completed")
    more.tool("Bash", "4 passed", command="pytest")
    append(after.path, more)
    second = sections(after)
    assert second[doc.NEXT] == first[doc.NEXT][1:]
    assert second[doc.TOOLS] == [first[doc.TOOLS][1], first[doc.TOOLS][2].replace("3 passed", "4 passed")]


def test_a_commit_counts_once_it_has_ended_however_it_was_made(sections):
    session = working_session()
    session.tool("Bash", "[main 1a2b3c4] Picked", command="git cherry-pick 99aa")
    session.tool("Bash", "[main 2b3c4d5] Only shown", command="cat commits.log")
    for job in ("b1", "b2"):
        session.tool("Bash", f"Command running in background with ID: {job}", command=f"git commit -m 'Slow {job}'")
    session.user("<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>")
    session.reply("One is done.")
    commits = ["- Commit [main 1a2b3c4] Picked", "- Commit command, with no hash at hand: Slow b1"]
    assert sections(session)[doc.CODE] == commits


@pytest.mark.parametrize("options", [[], ["--range", 100, 200]])
@pytest.mark.parametrize("after_checkpoint", [False, True])
def test_a_file_and_its_commit_outlast_folds_and_many_calls(
    after_checkpoint, options, cli, cli_json, open_path, tmp_path
):
    path = working_session().write(tmp_path)
    path = approved(open_path(path)).path if after_checkpoint else path
    session = continuing(path, 9)
    session.tool("Write", "ok", file_path="first.py", content="x")
    session.tool("Bash", "[main 1a2b3c4] Add the first", command="git commit -am 'Add the first'")
    session.reads(30)
    append(path, session)
    for number in range(3):
        path = type(path)(cli_json("micro", path, "--deep", "--approve")["path"])
        more = continuing(path, number)
        more.user(f"Go on with {number}.")
        more.reads(300, lines=8)
        append(path, more)
    found = doc.parse(cli("draft", path, *options).stdout)
    assert found[doc.CODE] == ["- Changed `first.py`", "- Commit [main 1a2b3c4] Add the first"]
    assert options or [entry[-2] for entry in found[doc.GOAL][1:]] == ["0", "1", "2"]


def test_a_ticket_read_five_calls_ago_is_there_whole(sections):
    session = working_session()
    session.reads(30, lines=200)
    session.tool("Bash", TICKET, command="cd /home/dev/app && gh issue view 7")
    for number in range(5):
        session.tool("Bash", filler(600, f"log{number}"), command=f"make log{number}")
    recent = sections(session)[doc.RECENT]
    assert f"- Call: Bash `gh issue view 7`:\n```output\n{TICKET}\n```" in recent
    assert recent[-1].startswith("- Call: Bash `make log4`, whole at REF ")
    assert "characters left out] …" in recent[-1]


def test_a_cut_result_is_found_by_its_reference(cli, tmp_path, projects):
    session = working_session()
    session.tool("Bash", f"{filler(300)}\nTHE MIDDLE\n{filler(300)}", command="make log")
    session.reply("Read.")
    draft = cli("draft", session.write(projects), "--keep-rounds", 0).stdout
    cli("approve", "-", stdin=draft)
    reference = draft.rpartition("`make log`, whole at REF ")[2][:8]
    assert ("THE MIDDLE" in draft, "THE MIDDLE" in cli("show", reference).stdout) == (False, True)


def test_a_last_call_without_a_result_is_not_lost(open_path, tmp_path):
    session = working_session()
    session.reply(session.call("Bash", command="make deploy"))
    session.compact("The work so far.")
    session.reads(2)
    assert (
        "- Call: Bash `make deploy` (no result recorded)"
        in drafter_for(open_path(session.write(tmp_path))).local().text
    )


def test_recent_work_has_the_latest_result_of_a_call_and_not_the_tail(open_path, tmp_path):
    session = working_session()
    session.reads(20)
    for state in ("OLD", "NEW"):
        session.tool("Bash", f"{state} status", command="git status")
    session.tool("Edit", "ok", file_path="cart.py", old_string="a", new_string="round(total)")
    session.tool("Bash", filler(2000), command="make")
    session.tool("Bash", "IN THE TAIL", command="date")
    text = drafter_for(open_path(session.write(tmp_path))).local().text
    wanted = ("OLD status", "NEW status", "`git status`", "IN THE TAIL", "with the new text:\n```output\nround(total)")
    assert [text.count(part) for part in wanted] == [0, 1, 2, 0, 1]


def test_a_second_checkpoint_keeps_the_first_ones_replies_and_an_earlier_summary(sections, open_path, tmp_path):
    session = working_session()
    session.compact("THE NATIVE SUMMARY")
    session.reply("THE OLD REPLY")
    session.reads(20)
    after = approved(open_path(session.write(tmp_path)))
    more = continuing(after.path, 1)
    more.reads(20)
    append(after.path, more)
    found = sections(after)
    assert [doc.unfenced(entry, "agent") for entry in found[doc.SUMMARY]] == ["THE NATIVE SUMMARY"]
    assert "- The agent said:\n```agent\nTHE OLD REPLY\n```" in found[doc.RECENT]


def test_a_key_stands_only_in_the_message_that_holds_it(open_path, tmp_path):
    session = working_session(f"Use {KEY} for it.")
    session.tool("Bash", f"{'x' * 1980} {KEY} {'y' * 9000}", say=f"I use {KEY}.", command=f"KEY={KEY} pytest")
    session.tool("Write", "ok", file_path=".env", content=f"KEY={KEY}")
    session.tool("Bash", filler(2000), command="make")
    session.reply("Done.")
    text = drafter_for(open_path(session.write(tmp_path))).local().text
    assert (text.count(KEY[:12]), f"```user\nUse {KEY} for it.\n```" in text) == (1, True)


def test_a_result_that_the_person_drops_is_not_quoted(open_path, tmp_path):
    session = working_session()
    session.tool("Read", "PRIVATE", file_path="notes.txt")
    session.tool("Bash", "PRIVATE", command="pytest")
    session.tool("Bash", filler(2000), command="make")
    session.reply("Done.")
    opened = open_path(session.write(tmp_path))
    results = [item.id for item in opened.snapshot.session.items if item.kind is Kind.TOOL_RESULT]
    assert "PRIVATE" in drafter_for(opened).local().text
    draft = Drafter(opened, opened.snapshot, fates=dict.fromkeys(results[-3:-1], Fate.DROP)).local()
    assert "PRIVATE" not in context_text(approved(opened, draft))


def test_direction_marks_stay_in_every_quotation(sections):
    words = "Never reuse \u2067תווית\u2069."
    text = doc.render(sections(working_session(words)))
    assert (text.count(words), "\ufffd" in text) == (4, False)


def test_a_large_last_round_stays_for_the_model_to_see(open_path, tmp_path):
    session = working_session()
    session.reads(20)
    session.parallel(*(filler(1500, f"big{number}") for number in range(4)))
    opened = open_path(session.write(tmp_path))
    assert 40_000 < sum(entry.tokens for entry in opened.snapshot.entries[-4:]) < 120_000
    assert all(filler(1500, f"big{number}") in context_text(approved(opened)) for number in (0, 3))


@pytest.mark.parametrize("window", [64_000, 200_000])
@pytest.mark.parametrize("pasted", [0, 40])
def test_the_room_follows_the_trigger_and_the_estimate_is_that_of_the_draft(window, pasted, tmp_path):
    session = Builder()
    for number in range(pasted + 1):
        session.user(f"Look at this:\n{filler(50 if pasted else 1, f'paste{number}')}")
        session.reply("Seen.")
    session.reads(60)
    opened = OpenSession.at_path(Workspace.load(window), session.write(tmp_path))
    snapshot, drafter = opened.snapshot, drafter_for(opened)
    after, trigger = drafter.review(drafter.local()).result.after, snapshot.thresholds.auto_compact
    fixed = sum(entry.tokens for entry in snapshot.entries if entry.item.kind is Kind.PREFIX)
    assert after - fixed < min((trigger - fixed) * 0.6, 26_000)
    assumed = assumed_checkpoint(snapshot.entries, opened.workspace.settings, trigger)
    estimate = apply(snapshot.entries, Plan(checkpoint=assumed), snapshot.family).after
    assert estimate - fixed == pytest.approx(after - fixed, rel=0.12)


def test_with_no_room_files_take_the_place_of_recent_work(sections, home):
    (home / "config.toml").write_text("[checkpoint]\nroom_tokens = 0\n")
    session = working_session()
    session.compact("THE SUMMARY")
    session.reads(30)
    found = sections(session)
    assert (doc.RECENT in found, len(found[doc.RESTORED])) == (False, 5)
    assert doc.unfenced(found[doc.SUMMARY][0], "agent") == "THE SUMMARY"


def test_an_approved_plan_a_brief_and_a_summary_each_keep_their_place(sections, open_path, tmp_path):
    session = working_session()
    session.compact("THE SUMMARY")
    session.tool("ExitPlanMode", "User has approved your plan.", plan="1. Weigh.\n2. Sort.")
    session.reply("THE REPLY")
    session.reads(20)
    for found in (sections(session), sections(approved(open_path(session.write(tmp_path))))):
        assert found[doc.GOAL][-1] == "- The approved plan:\n```agent\n1. Weigh.\n2. Sort.\n```"
        assert [doc.unfenced(entry, "agent") for entry in found[doc.SUMMARY]] == ["THE SUMMARY"]
    briefed = open_path(case("brief-followup-a"))
    briefed = OpenSession(Workspace.load(out=tmp_path / "out"), briefed.transcript)
    assert sections(approved(briefed))[doc.GOAL] == sections(briefed)[doc.GOAL]


def test_the_estimate_counts_restored_skills(open_path, tmp_path):
    session = working_session()
    for number in range(2):
        session.user(f"Base directory for this skill: /skills/s{number}\n{filler(900, f's{number}')}", isMeta=True)
    session.reads(90)
    opened = open_path(session.write(tmp_path))
    drafter, snapshot = drafter_for(opened), opened.snapshot
    assert {"s0", "s1"} <= set(drafter.local().header.restore)
    assumed = assumed_checkpoint(snapshot.entries, opened.workspace.settings, snapshot.thresholds.auto_compact)
    estimate = apply(snapshot.entries, Plan(checkpoint=assumed), snapshot.family).after
    assert estimate == pytest.approx(drafter.review(drafter.local()).result.after, abs=1000)


def test_a_result_that_does_not_fit_leaves_the_room_to_older_short_ones(sections):
    session = working_session()
    session.tool("Bash", "OLD AND SHORT", command="date")
    for number in range(14):
        session.tool("Bash", filler(300, f"log{number}"), command=f"make log{number}")
    assert "- Call: Bash `date`:\n```output\nOLD AND SHORT\n```" in sections(session)[doc.RECENT]


def test_a_name_that_is_replaced_in_the_recent_work_makes_no_lasting_addition(open_path, tmp_path):
    session = working_session()
    session.tool("Bash", "up", command="ping db.internal")
    session.reads(8)
    after = approved(open_path(session.write(tmp_path)), edit=lambda text: text.replace("db.internal", "HOST"))
    assert ("ping HOST" in context_text(after), drafter_for(after).evidence.added) == (True, {})


def test_recent_work_quotes_a_subagents_report_and_no_receipt(sections):
    session = working_session()
    session.tool("Agent", "THE REPORT", description="Survey", prompt="Survey it.")
    session.tool("Agent", "Async agent launched successfully. RECEIPT", description="Review", prompt="Review it.")
    session.tool("TodoWrite", "RECEIPT of the list", todos=[])
    session.tool("ExitPlanMode", "User has approved your plan. RECEIPT", plan="1. Weigh.")
    recent = "\n".join(sections(session)[doc.RECENT])
    assert ("```output\nTHE REPORT\n```" in recent, "RECEIPT" in recent) == (True, False)


def test_a_long_request_is_quoted_in_the_goal_by_its_ends(sections):
    (entry,) = sections(working_session(f"START {'word ' * 400}END"))[doc.GOAL]
    assert entry.startswith("- First request on record: START") and entry.endswith("END") and len(entry) < 600


def test_what_a_model_wrote_is_quoted_by_the_next_local_draft(sections, open_path, tmp_path):
    opened = open_path(working_session().write(tmp_path))
    written = "## Decisions\nRound once,\nat the end.\n\n## Next Steps\n- Fix the tax.\n"
    draft = drafter_for(opened).from_summary(written)
    assert doc.parse(draft.text)[doc.DECISIONS] == ["Round once,\nat the end."]
    found = sections(approved(opened, draft))
    assert (doc.unfenced(found[doc.SUMMARY][0], "agent"), doc.NEXT in found) == (written.strip(), False)


def test_the_first_and_the_latest_request_take_the_room_before_any_other(sections, home):
    (home / "config.toml").write_text("[checkpoint]\nprompts_budget = 100\n")
    prompts = [f"Part {number}: {'count the pears and ' * 9}stop." for number in range(6)]
    found = sections(working_session(*prompts))[doc.MESSAGES]
    assert [doc.unfenced(entry, "user") for entry in found] == [None, prompts[0], prompts[-1]]


def test_replies_take_the_room_that_results_leave(sections):
    session = Builder()
    session.user("Count.")
    for number in range(40):
        session.reply(f"Reply {number}: {filler(30, 'word')}")
        session.tool("Read", "", file_path="cart.py", offset=40, limit=5)
    recent = sections(session)[doc.RECENT]
    replies = [entry for entry in recent if entry.startswith("- The agent said")]
    assert sum(map(len, replies)) > 0.8 * sum(map(len, recent))
    assert sum(map(len, replies)) > 10_000  # their own share would be about half of that
    assert recent[-1] == "- Call: Read `cart.py:40`"


def test_a_rule_in_a_marked_paste_is_not_the_persons(sections):
    pasted = '<pasted_content id="a">\nNever run it.\n</pasted_content id="a">\nAlways ask me.'
    assert sections(working_session(pasted))[doc.CONSTRAINTS] == ["- Always ask me."]


def test_feedback_keeps_its_occasion_and_is_never_a_request(sections, open_path, tmp_path):
    session = working_session("Count.")
    feedback = "The user doesn't want to proceed. To tell you how, the user said:\nNot that file."
    session.tool("Edit", feedback, failed=True, file_path="uv.lock")
    session.reads(9)
    found = sections(approved(open_path(session.write(tmp_path))))
    assert found[doc.MESSAGES][-1] == "- rejecting a call of Edit:\n```user\nNot that file.\n```"
    assert found[doc.GOAL] == ["- First request on record: Count."]


def test_a_message_is_left_out_only_if_neither_the_draft_nor_the_tail_has_it(open_path, tmp_path):
    session = working_session("yes")
    session.user("In the tail.")
    drafter = drafter_for(open_path(session.write(tmp_path)))
    draft = drafter.local()
    review = drafter.review(Draft(draft.header, doc.with_section(draft.text, doc.MESSAGES, [])))
    assert [(found.text, found.detail) for found in review.left_out] == [("yes", "")]


def test_a_stored_rule_stays_until_it_is_dropped_though_code_would_not_list_it(sections, open_path, tmp_path):
    opened = open_path(working_session().write(tmp_path))
    stored = "- yes i prefer\n  - The user said later: not any more"
    opened.notes.edit_memory("", f"## Hard Constraints\n{stored}\n")
    after = approved(opened)
    assert sections(after)[doc.CONSTRAINTS] == [stored]
    more = continuing(after.path, 1)
    more.reads(9)
    append(after.path, more)
    assert doc.CONSTRAINTS not in sections(approved(after, drop_rule(drafter_for(after).local(), stored[2:])))


def test_a_test_command_in_the_background_ends_with_its_own_job_only(sections):
    session = working_session()
    for job, command in (("b1", "make docs"), ("b2", "pytest")):
        session.tool("Bash", f"Command running in background with ID: {job}", command=command)
    for job, ending in (("b1", "(started in the background)"), ("b2", "(failed)")):
        session.user(f"<task-notification>\n<task-id>{job}</task-id>\n<status>failed</status>\n</task-notification>")
        session.reply("One has ended.")
        found = sections(session)
        assert (found[doc.TOOLS][-1].startswith(f"- Last test command {ending}"), doc.CODE in found) == (True, False)


def test_the_estimate_counts_the_messages_that_an_earlier_checkpoint_carries(open_path, tmp_path):
    session = working_session(*(f"Look at this:\n{filler(50, f'paste{number}')}" for number in range(16)))
    session.reads(60)
    opened = approved(open_path(session.write(tmp_path)))
    more = continuing(opened.path, 1)
    more.reads(60)
    append(opened.path, more)
    drafter, snapshot = drafter_for(opened), opened.snapshot
    assumed = assumed_checkpoint(snapshot.entries, opened.workspace.settings, snapshot.thresholds.auto_compact)
    estimate = apply(snapshot.entries, Plan(checkpoint=assumed), snapshot.family).after
    assert estimate == pytest.approx(drafter.review(drafter.local()).result.after, abs=1000)
