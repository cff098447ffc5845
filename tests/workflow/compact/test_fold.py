"""The deep micro-compact: what it folds and what stays, in the written file and in the real client's request."""

import json
import re
from itertools import groupby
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


@pytest.fixture
def session():
    built = Builder()
    built.user("Port the importer.")
    return built


@pytest.fixture
def fold(projects, cli_json):
    """Approves a deep micro-compact."""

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


def test_each_old_call_becomes_one_line_whose_reference_gives_it_back(session, fold, cli):
    session.tool("Read", filler(80), say="Reading.", file_path=f"{session.cwd}/src/a.py", offset=10, limit=80)
    session.tool("Bash", "Exit code 2\nno rule", failed=True, thinking=300, command="make\n  port")
    session.reply("The makefile lacks it.")
    session.user("Add it.")
    session.tool("Write", "Created.", file_path=f"{session.cwd}/Makefile", content="port:\n\tport.sh\n")
    recent = session.reads(3)
    outcome = fold(session)

    (folded,) = folds_in(outcome["path"])
    listed = re.sub(r" [a-z2-7]{8}(\.in)?$", r" REF\1", folded[folded.index("After user") :], flags=re.MULTILINE)
    assert listed.split("\n") == [
        "After user message 1:",
        "Read src/a.py:10-89 [ok] REF",
        "Bash make port [exit 2] REF",
        "After user message 2:",
        "Write Makefile [ok] REF.in",
    ]
    read, _, write = (result["line"].split()[-1] for result in outcome["results"] if result["line"])
    assert cli("show", read).stdout == filler(80)
    assert "port:\n\tport.sh\n" in cli("show", write).stdout
    assert calls_in(outcome["path"]) == recent
    words = [found for found in texts_of(messages_in(outcome["path"])) if found != folded]
    assert words == ["Port the importer.", "Reading.", "The makefile lacks it.", "Add it."]
    assert not blocks_in(messages_in(outcome["path"]), "thinking")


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
    assert calls_in(fold(session)["path"]) == [pinned, failing, report, answer, todos, *recent]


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


def test_repeats_do_not_pile_up(session, fold, cli):
    ids = session.reads(6)
    path = Path(fold(session)["path"])
    for number in range(3):
        assert fold(path)["event_id"] is None
        more = continuing(path, number)
        ids += more.reads(4)
        append(path, more)
        path = Path(fold(path)["path"])
    folded = "\n".join(folds_in(path))
    refs = re.findall(r"^Read .* (\w{8})$", folded, re.MULTILINE)
    assert len(refs) == len(set(refs)) == len(ids) - 3
    assert folded.count("can be recalled") == 1
    assert all("compute(" in cli("show", ref).stdout for ref in refs)


def test_a_pin_that_the_context_lacks_follows_the_fold_once(session, fold, cli, projects):
    session.reads(6)
    cli("memory", session.write(projects), "--pin", "Never round down.")
    path = Path(fold(session)["path"])
    more = continuing(path, 1)
    more.reads(4)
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
    assert plan.checkpoint.reviewed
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
    written = json.loads(Path(fold(source)["path"]).read_text())
    assert_valid_for_the_api(written)
    assert texts_of(written, "assistant") == ["Step 1.", "Step 3.", "Step 5."]
    assert [block["id"] for block in blocks_in(written, "tool_use")] == ["t4", "t5", "t6"]


def check_request(messages):
    """The API's rules for roles and for pairs."""
    turns = [(role, list(turn)) for role, turn in groupby(messages, lambda message: message["role"])]
    assert turns[0][0] == "user"
    asked = []
    for index, (role, turn) in enumerate(turns):
        if role == "system":
            assert turns[index - 1][0] == "user"
        else:
            assert all(message["content"] for message in turn)
            assert sorted(block["tool_use_id"] for block in blocks_in(turn, "tool_result")) == sorted(asked)
            asked = [block["id"] for block in blocks_in(turn, "tool_use")]


def check_resumed(rig, opened, outcome):
    """The real client sends a valid request with every word in order, the fold, and the calls that were kept."""
    limits = {"DISABLE_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "9000000"}
    requests, done = rig.resume(outcome["path"], env=limits)
    sent = [request for request in requests if request["kind"] == "main"]
    assert sent, done.stdout + done.stderr
    messages = sent[0]["body"]["messages"]
    check_request(messages)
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
    outcome = fold(source, "--out", rig.root / "out")
    assert len(outcome["cleared"]) == 4
    check_resumed(rig, open_path(source), outcome)


@pytest.mark.corpus
def test_real_contexts_shrink_by_most_of_their_size(corpus):
    assert median(one.deep for one in freed_shares(corpus) if one.whole) >= 0.62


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
