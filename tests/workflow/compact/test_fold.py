"""The fold: what it takes and what stays, in the written file and in the real client's request."""

import json
import re
from pathlib import Path
from statistics import median

import msgspec
import pytest

from ctxvet.compaction.apply import apply
from ctxvet.compaction.plan import Plan
from ctxvet.compaction.strategies.fold import ROUNDS
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.session import marks
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.propose import preview, set_pinned
from ctxvet.workflow.workspace import Workspace
from scripts.compaction import freed_shares, large_contexts
from tests.support.builder import Builder, filler
from tests.support.checkpointing import append, continuing
from tests.support.foreign import assert_valid_for_the_api
from tests.support.histories import History, blocks_in, records_in
from tests.support.rig import reply, text, thinking, tool
from tests.support.strict import faults


@pytest.fixture
def session():
    built = Builder()
    built.user("Port the importer.")
    return built


@pytest.fixture
def fold(projects, cli_json):
    """Approves a fold."""

    def run(source, *options):
        path = source if isinstance(source, Path) else source.write(projects)
        return cli_json("micro", path, "--deep", "--approve", *options)

    return run


def messages_in(path):
    return [record["message"] for record in records_in(Path(path)) if "message" in record]


def texts_of(messages, role=None):
    contents = [message["content"] for message in messages if role in (None, message["role"])]
    blocks = [block for content in contents for block in ([{"text": content}] if isinstance(content, str) else content)]
    return [block["text"] for block in blocks if "text" in block]


def folds_in(path):
    return [found for found in texts_of(messages_in(path)) if found.startswith(marks.FOLD)]


def calls_in(path):
    return [block["id"] for block in blocks_in(messages_in(path), "tool_use")]


def notice(session, kind, text, **fields):
    session.add("attachment", attachment={"type": kind, **fields}, rendered=[{"content": text}], renderedRole="system")


def conversation(path):
    """Each text with its role, less the notes' openings and with REF for each reference."""
    said = [(message["role"], words) for message in messages_in(path) for words in texts_of([message])]
    opening = rf"{re.escape(marks.FOLD)}.*\n(All that was taken out.*\n)?"
    return [(role, re.sub(r"(?m) [a-z2-7]{8}(\.in)?$", r" REF\1", re.sub(opening, "", words))) for role, words in said]


def test_each_old_call_becomes_a_line_after_its_reply_and_its_reference_gives_it_back(session, fold, cli):
    session.tool("Read", filler(80), say="Reading.", file_path=f"{session.cwd}/src/a.py", offset=10, limit=80)
    session.tool("Bash", "Exit code 2\nno rule", failed=True, thinking=300, command="make\n  port")
    session.tool("Bash", "ok", say="Looking.", command="cd /a/long/path && ls -l", description="List the targets")
    session.reply("The makefile lacks it.")
    session.user("Add it.")
    session.tool("Write", "Created.", file_path=f"{session.cwd}/Makefile", content="port:\n\tport.sh\n")
    recent = session.reads(3)
    outcome = fold(session, "--rounds", 3)

    assert conversation(outcome["path"]) == [
        ("user", "Port the importer."),
        ("assistant", "Reading."),
        ("user", "Read src/a.py:10-89 [ok] REF\nBash make port [exit 2] REF"),
        ("assistant", "Looking."),
        ("user", "Bash List the targets [ok] REF"),
        ("assistant", "The makefile lacks it."),
        ("user", "Add it."),
        ("user", "Write Makefile [ok] REF.in"),
    ]
    read, *_, write = (result["line"].split()[-1] for result in outcome["results"] if result["line"])
    assert cli("show", read).stdout == filler(80)
    assert "port:\n\tport.sh\n" in cli("show", write).stdout
    assert calls_in(outcome["path"]) == recent
    assert not blocks_in(messages_in(outcome["path"]), "thinking")


def test_the_working_set_goes_by_size_and_passes_over_a_long_log_and_a_repeat(session, fold):
    old = session.reads(20, lines=300)
    ticket = session.tool("Bash", filler(250, "ticket"), command="gh issue view 7")
    session.tool("Bash", filler(1500, "log"), command="make")
    session.tool("Bash", "M a.py", command="git status")
    small = [session.tool("Bash", "M a.py", command=command) for command in ("git status", "ls", "pwd", "date", "id")]
    assert calls_in(fold(session)["path"]) == [*old[-2:], ticket, *small]


def test_a_read_that_answered_unchanged_does_not_replace_the_first(session, fold):
    session.reads(20, lines=300)
    both = [session.tool("Read", output, file_path="/app/a.py") for output in (filler(200), "File unchanged.")]
    session.reads(1)
    assert calls_in(fold(session)["path"])[-3:-1] == both


def test_a_short_session_keeps_a_quarter_of_its_calls(session, fold):
    ids = session.reads(11)
    assert calls_in(fold(session)["path"]) == ids[-4:]  # the last round, and a quarter of ten


def test_the_working_set_follows_a_small_window(session, fold):
    session.reads(100, lines=20)
    usual, small = (len(calls_in(fold(session, *window)["path"])) for window in ((), ("--window", 64_000)))
    assert small == pytest.approx(usual / 2, abs=3)


def test_a_report_stays_for_its_turn_and_the_next(session, fold):
    reports = []
    for name in ("first", "second", "third"):
        reports.append(session.tool("Agent", filler(40, name), description=f"Survey the {name}", prompt="Look."))
        session.reply("Read it.")
        if name != "third":
            session.user("Go on.")
    outcome = fold(session, "--rounds", 1)
    assert calls_in(outcome["path"]) == reports[1:]
    assert ("user", "Agent Survey the first [ok] REF") in conversation(outcome["path"])


def test_reports_of_one_long_turn_stay_only_as_far_as_they_fit(session, fold):
    reports = [session.tool("Agent", filler(500, f"r{n}"), description="Survey", prompt=f"{n}") for n in range(6)]
    session.reply("Done.")
    assert calls_in(fold(session, "--rounds", 1)["path"]) == reports[-2:]


def test_an_old_background_report_goes_but_a_teammates_message_stays(session, fold, cli):
    report = "<task-notification><task-id>a1</task-id><status>completed</status><summary>Survey</summary><result>"
    session.user(f"{report}{filler(90)}</result></task-notification>", origin={"kind": "task-notification"})
    session.reply("Noted.")
    session.user('<teammate-message teammate_id="lead">Leave the lock file alone.</teammate-message>')
    for _ in range(2):
        session.reply("Done.")
        session.user("Go on.")
    session.reply("Done.")
    path = fold(session)["path"]
    assert ("user", "(report: Survey) REF") in conversation(path)
    assert "Leave the lock file alone." in Path(path).read_text()
    assert "value_89" in cli("show", folds_in(path)[0].split()[-1]).stdout


def test_only_the_latest_copy_of_a_skill_stays(session, fold):
    for name in ("deploy", "review", "deploy"):
        call = session.tool("Skill", "Launching.", skill=name)
        body = f"Base directory for this skill: /skills/{name}\n{name.upper()} {filler(50)}"
        session.user(body, isMeta=True, sourceToolUseID=call)
    session.reply("Done.")
    assert re.findall("DEPLOY|REVIEW", Path(fold(session)["path"]).read_text()) == ["REVIEW", "DEPLOY"]


def test_an_attached_file_goes_once_it_is_outdated_or_old(session, fold):
    def attach(name, copy):
        notice(session, "file", f"COPY {name}{copy} {filler(90)}", filename=f"{session.cwd}/{name}.py")

    attach("old", 1)
    for copy in (1, 2):
        session.reply("Seen.")
        session.user("And these.")
        attach("again", copy)
    attach("edited", 1)
    attach("fresh", 1)
    session.tool("Edit", "Updated.", file_path=f"{session.cwd}/edited.py", old_string="a", new_string="b")
    session.reply("Done.")
    path = fold(session)["path"]
    assert re.findall(r"COPY (\w+)", Path(path).read_text()) == ["again2", "fresh1"]
    assert ("user", "(attached old.py) REF") in conversation(path)


def test_what_stays_whole(session, fold, projects, open_path):
    pinned = session.tool("Read", filler(40), file_path="/app/contract.py")
    session.tool("Bash", "1 failed\n" + filler(40), failed=True, command="pytest old")
    failing = session.tool("Bash", "2 failed\n" + filler(40), command=f"cd app\nX={'x' * 190} pytest -q | tail")
    session.tool("Bash", "The user doesn't want to proceed with this tool use.", failed=True, command="pytest -q")
    report = session.tool("Agent", filler(40), description="Survey", prompt="Look around.")
    answer = session.tool("AskUserQuestion", 'User has answered your questions: "Tabs?"="Yes"')
    session.tool("TodoWrite", "Noted.", todos=[{"content": "one", "status": "pending"}])
    todos = session.tool("TodoWrite", "Noted.", todos=[{"content": "two", "status": "pending"}])
    recent = session.reads(3)
    opened = open_path(session.write(projects))
    set_pinned(opened, [item for item in opened.snapshot.session.items if item.tool_use_id == pinned][1:], True)
    assert calls_in(fold(session, "--rounds", 3)["path"]) == [pinned, failing, report, answer, todos, *recent]


def test_only_a_notice_that_a_later_one_replaced_goes(session, fold):
    notice(session, "nested_memory", "RULES OF THE FOLDER", path="/app/CLAUDE.md")
    for number in range(3):
        session.reads(1)
        notice(session, "task_reminder", f"TASKS {number}")
    notice(session, "hook_additional_context", "SAID ONCE")
    session.reads(4)
    written = Path(fold(session)["path"]).read_text()
    assert re.findall(r"TASKS \d|RULES OF THE FOLDER|SAID ONCE", written) == [
        "RULES OF THE FOLDER",
        "TASKS 2",
        "SAID ONCE",
    ]


def test_a_later_fold_leaves_the_earlier_notes_as_they_are(session, fold, cli):
    ids = session.reads(12, lines=300)
    path = Path(fold(session)["path"])
    for number in range(3):
        assert fold(path)["event_id"] is None
        earlier, more = folds_in(path), continuing(path, number)
        ids += more.reads(6, lines=300)
        append(path, more)
        path = Path(fold(path)["path"])
        assert folds_in(path)[:-1] == earlier
    folded = "\n".join(folds_in(path))
    refs = re.findall(r"^Read .* (\w{8})$", folded, re.MULTILINE)
    assert len(refs) == len(set(refs)) == len(ids) - len(calls_in(path))
    assert folded.count("can be recalled") == 1
    assert all("compute(" in cli("show", ref).stdout for ref in refs)


def test_a_pin_that_the_context_lacks_follows_the_fold_once(session, fold, cli, projects):
    session.reads(6)
    cli("memory", session.write(projects), "--pin", "Never round down.")
    path = Path(fold(session)["path"])
    more = continuing(path, 1)
    more.reads(9, lines=300)
    append(path, more)
    assert [one.read_text().count("Never round down.") for one in (path, Path(fold(path)["path"]))] == [1, 1]


def test_a_file_notice_goes_once_the_agent_has_seen_the_file_itself(session, fold):
    session.reads(1)
    for name in ("a", "b"):
        notice(session, "edited_text_file", f"CHANGED {name}", filename=f"/app/{name}.py")
    session.tool("Read", filler(9), file_path="/app/a.py")
    session.reads(3)
    assert re.findall(r"CHANGED \w", Path(fold(session)["path"]).read_text()) == ["CHANGED b"]


def test_a_plan_stored_by_the_first_release_loads():
    stored = (
        '{"fates":{"a:0":"archive"},"checkpoint":{"text":"T","last":"a:0","first":"","extras":[],"assumed_tokens":0},'
        '"pins":{},"placeholder":"[gone]","archive_folder":"/data/archive","server_side":false}'
    )
    plan = msgspec.json.decode(stored, type=Plan)
    assert plan.checkpoint.last == "a:0"
    assert not plan.fold


def test_results_that_were_cleared_before_fold_too_and_lead_to_the_original(session, fold, cli, cli_json, projects):
    session.tool("Read", filler(60), file_path="/app/first.py")
    session.reads(12)
    cleared = cli_json("micro", session.write(projects), "--keep", 0, "--approve")["path"]
    outcome = fold(Path(cleared))
    assert cli("show", outcome["results"][0]["line"].split()[-1]).stdout == filler(60)


def test_the_number_of_whole_rounds_can_be_given(session, fold, cli, projects):
    ids = session.reads(6)
    assert calls_in(fold(session, "--rounds", 1)["path"]) == ids[-1:]
    assert "one rule at a time" in cli("micro", session.write(projects), "--deep", "--keep", 1, code=2).stderr


@pytest.mark.parametrize("seed", range(25))
def test_the_written_file_is_the_preview_and_holds_every_word(seed, projects, open_path, fold):
    opened = open_path(History(seed, steps=30).write(projects))
    shown = preview(opened, opened.snapshot, Selector(ROUNDS, seed % 3))
    stored = msgspec.json.decode(msgspec.json.encode(shown.plan), type=Plan)
    assert apply(opened.snapshot.entries, stored, opened.snapshot.family) == shown.result
    written = open_path(fold(opened.path, "--rounds", seed % 3)["path"])

    def words(one):
        return [one.body(item) for item in one.snapshot.session.items if item.kind in (Kind.USER, Kind.ASSISTANT)]

    assert words(written) == words(opened)
    assert written.snapshot.ledger.total == shown.result.after
    if shown.result.changed:
        assert folds_in(written.path) == list(shown.result.texts.values())
        assert calls_in(written.path) == [
            e.item.tool_use_id for e in shown.result.entries if e.item.kind is Kind.TOOL_USE
        ]


def test_a_plan_that_names_half_a_pair_or_a_reply_takes_neither(session, projects, open_path):
    session.tool("Read", filler(9), say="Reading.", file_path="/app/a.py")
    snapshot = open_path(session.write(projects)).snapshot
    named = frozenset(item.id for item in snapshot.session.items if item.kind is not Kind.TOOL_USE)
    assert not apply(snapshot.entries, Plan(fold=named), snapshot.family).changed


def test_a_message_list_stays_valid(tmp_path, fold):
    messages = [{"role": "user", "content": "Go."}]
    for number in range(7):
        call = {"type": "tool_use", "id": f"t{number}", "name": "read_file", "input": {"path": f"{number}.py"}}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": filler(30)}
        said = [{"type": "text", "text": f"Step {number}."}] * (number % 2)
        messages += [{"role": "assistant", "content": [*said, call]}, {"role": "user", "content": [result]}]
    (source := tmp_path / "list.json").write_text(json.dumps(messages))
    written = json.loads(Path(fold(source, "--rounds", 3)["path"]).read_text())
    assert_valid_for_the_api(written)
    assert texts_of(written, "assistant") == ["Step 1.", "Step 3.", "Step 5."]
    assert [block["id"] for block in blocks_in(written, "tool_use")] == ["t4", "t5", "t6"]


def check_resumed(rig, opened, outcome):
    """The real client sends a valid request with every word in order, the fold, and the calls that were kept."""
    limits = {"DISABLE_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "9000000"}
    requests, done = rig.resume(outcome["path"], env=limits)
    sent = [request for request in requests if request["kind"] == "main"]
    assert sent, done.stdout + done.stderr
    messages = sent[0]["body"]["messages"]
    assert not faults("messages", sent[0]["body"])
    results = blocks_in(messages, "tool_result")
    kept = {result["tool_use_id"] for result in outcome["results"] if not result["cleared"]}
    assert kept <= {block["tool_use_id"] for block in results}
    assert not set(outcome["cleared"]) & {block["id"] for block in blocks_in(messages, "tool_use")}
    everything = "\n".join(strings(messages))
    assert all(everything.count(result["line"]) == 1 for result in outcome["results"] if result["line"])
    for kind in (Kind.USER, Kind.ASSISTANT):
        place = 0
        for body in (opened.body(item) for item in opened.snapshot.session.items if item.kind is kind):
            # A slash command's words are sent between tags.
            words = body.words.partition(" ")[2] if body.words.startswith("/") else body.words or body.text
            place = everything.index(words.strip(), place)


def strings(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)
    elif isinstance(value, str):
        yield value


@pytest.mark.client
@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-5-6"])
def test_the_real_client_sends_the_fold_of_its_own_session(model, rig, fold, open_path):
    said = {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "HOOK %s"}}
    hook = {"type": "command", "command": f"printf '{json.dumps(said)}' $$"}
    (rig.cfg / "settings.json").write_text(json.dumps({"hooks": {"PostToolUse": [{"hooks": [hook]}]}}))
    (rig.cwd / "data.txt").write_text(filler(80))
    for turn in range(2):
        for step in range(3):
            read = tool("Read", file_path=str(rig.cwd / "data.txt"), offset=turn * 9 + step + 1)
            rig.script(reply(thinking("Hm."), *[text(f"Step {turn}.{step}.")] * (step != 1), read))
        rig.script(reply(text(f"Part {turn} is done.")))
        rig.run("-p", "--model", model, *["--continue"] * turn, stdin=f"Part {turn}, please.")
    (source,) = rig.sessions.glob("*.jsonl")
    outcome = fold(source, "--rounds", 3, "--out", rig.root / "out")
    assert len(outcome["cleared"]) == 4
    check_resumed(rig, open_path(source), outcome)


@pytest.mark.corpus
def test_real_contexts_shrink_by_most_of_their_size(corpus):
    assert median(freed_shares(corpus)["fold"]) >= 0.6


@pytest.mark.corpus
@pytest.mark.client
def test_the_real_client_resumes_every_large_real_context(corpus, rig, fold, open_path, tmp_path):
    checked = 0
    for opened, snapshot in large_contexts(corpus / "claude-code", Workspace.load()):
        source = tmp_path / f"{checked}.jsonl"
        source.write_bytes(opened.path.read_bytes()[: snapshot.session.calls[-1].end + 1])
        if (outcome := fold(source))["cleared"]:
            check_resumed(rig, open_path(source), outcome)
            checked += 1
    assert checked > 30


def test_only_a_checkpoint_warns_of_what_rewind_loses(session, projects, cli, cli_json):
    session.reads(9)
    backups = {"trackedFileBackups": {"a.py": {"backupFileName": "0a@v1"}}}
    session.records.append({"type": "file-history-snapshot", "messageId": session.leaf, "snapshot": backups})
    path = session.write(projects)
    assert cli_json("micro", path)["not_carried"] == cli_json("micro", path, "--deep")["not_carried"] == []
    assert "/rewind cannot reach" in cli("draft", path).stderr
