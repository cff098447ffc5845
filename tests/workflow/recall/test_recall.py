"""Search and `show`, over compactions, approvals and deleted files, for the person and for the agent."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxvet.compaction.references import reference
from ctxvet.session.items import Kind, unrecorded
from ctxvet.workflow.recall.answer import MAX_CHARACTERS, answer_call
from ctxvet.workflow.recall.record import SessionRecord
from ctxvet.workflow.recall.refetches import compaction_effects, trail
from ctxvet.workflow.recall.search import search as search_record
from ctxvet.workflow.sessions.kept import keep_history
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.builder import Builder, filler
from tests.support.checkpointing import append, continuing
from tests.support.histories import IMAGE

LOG = 'starting\nERROR in src/cart/price_rules.py: 数据库连接失败\nuse --no-verify with Größe\nsaid "stop" twice\ndone'


def agent_answer(opened, **arguments):
    return answer_call(opened, arguments)


@pytest.fixture
def session():
    """The log comes with call 2, and leaves before call 4."""
    built = Builder()
    built.user("Find the fault.")
    built.tool("Bash", LOG, command="cat app.log")
    built.reads(2)
    built.compact("A fault in price_rules.py was found.")
    built.reads(2)
    built.compact("Work goes on.")
    built.reply("Going on.")
    return built


@pytest.fixture
def search(cli_json, projects):
    def run(query, source, *options):
        path = source.write(projects) if isinstance(source, Builder) else source
        return cli_json("search", query, path, *options)["hits"]

    return run


@pytest.mark.parametrize(
    "query",
    ["src/cart/price_rules.py", "error IN src", "连接失败", "--no-verify", "GRÖßE", 'said "stop"', "done starting"],
)
def test_what_left_two_compactions_ago_is_found_and_read_whole(query, session, search, cli):
    (hit,) = search(query, session)
    assert (hit["session"], hit["call"], hit["left_at"]) == (session.id, 2, 4)
    assert hit["text"].split("\n") == [LOG.split("\n")[number - 1] for number in hit["lines"]]
    assert cli("show", hit["ref"]).stdout == LOG


def test_calls_are_numbered_as_in_the_report(session, search, cli_json, projects):
    (hit,) = search("连接失败", session)
    path = session.write(projects)

    def holds_it(call):
        return any(result["tool"] == "Bash" for result in cli_json("micro", path, "--at", call)["results"])

    assert [call for call in range(1, 7) if holds_it(call)] == list(range(hit["call"], hit["left_at"]))


def test_a_tail_that_the_client_preserved_has_not_left(search):
    session = Builder()
    session.user("Go.")
    kept = session.reply("The answer is marmalade.")
    anchor = session.compact("Summary.")
    session.records[-2]["compactMetadata"]["preservedMessages"] = {"anchorUuid": anchor, "uuids": kept}
    session.user("Go on.")
    assert [(hit["call"], hit["left_at"]) for hit in search("marmalade", session)] == [(1, None)]


def test_a_result_that_was_written_in_the_middle_of_a_reply_comes_with_the_next_call(search):
    session = Builder()
    session.user("Go.")
    session.parallel("early bird", "late bird")
    session.records[-3:-1] = [session.records[-2], session.records[-3]]
    session.reply("Done.")
    assert [hit["call"] for hit in search("bird", session)] == [2, 2]


def test_an_old_exact_hit_is_reached_past_many_newer_contexts(search):
    session = Builder()
    session.user("The quota is fixed.")
    for _ in range(6):
        for _ in range(50):
            session.tool("Bash", f"quotas of {session.count}", command="ls")
        session.compact("Listed.")
    assert search("quota", session)[0]["text"] == "The quota is fixed."


def test_ranking(search):
    session = Builder()
    session.user("Go.")
    texts = ["the retry limit is 5", "x_retry limits", "limit each retry", "retry\nand a limit", "retry only"]
    for text in [texts[0], *texts]:
        session.tool("Bash", text, command="ls")
    assert [hit["text"] for hit in search("retry limit", session)] == [*texts[:4], texts[0]]
    assert [hit["text"] for hit in search('"each retry" limit', session)] == [texts[2]]
    assert len(search("retry", session, "--limit", 2)) == 2
    assert search("r.try", session) == []


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("istanbul", "The office in İstanbul"),
        ("İzmir", "THE OFFICE IN İZMİR"),
        ("it's late", "It’s late"),
        ("it’s late", "It's late"),
        ("caf\u00e9", "the cafe\u0301"),
        ("cafe\u0301", "the caf\u00e9"),
        ("\ud55c", "\u1112\u1161\u11ab"),
        ("ΟΔΟΣ", "οδοσ"),
    ],
)
def test_text_is_found_however_it_was_typed(query, text, search, cli_json):
    session = Builder()
    session.user(text)
    session.compact("Nothing.")
    assert [hit["text"] for hit in search(query, session)] == [text]
    assert [hit["text"] for hit in cli_json("search", query)["hits"]] == [text]


def test_a_large_output_and_a_subagent_are_searched_also_after_the_clean_up(session, projects, cli, cli_json):
    saved = projects / session.id / "tool-results" / "B1.txt"
    saved.parent.mkdir(parents=True)
    saved.write_text(f"{filler(500)}\nthe walrus is late\n")
    session.tool("Bash", f"<persisted-output>\nSaved to: {saved}\n\n{filler(5)}</persisted-output>", command="make")
    session.reads(4)
    subagent = Builder(id=2)
    subagent.user("Look around.")
    subagent.tool("Bash", "the narwhal is early", command="ls")
    saved.with_name("B2.txt").write_text(f"{filler(500)}\nthe beluga is here\n")
    preview = f"<persisted-output>\nSaved to: {saved.with_name('B2.txt')}\n\n{filler(5)}</persisted-output>"
    subagent.tool("Bash", preview, command="make")
    (projects / session.id / "subagents").mkdir()
    records = subagent.text().replace('"isSidechain":false', '"isSidechain":true').replace(subagent.id, session.id)
    (projects / session.id / "subagents" / "agent-a1.jsonl").write_text(records)
    source = session.write(projects)

    def check(*named):
        (output,), (inner,) = (cli_json("search", word, *named)["hits"] for word in ("walrus", "narwhal"))
        assert (output["text"], output["lines"], output["subagent"]) == ("the walrus is late", [501], False)
        assert (inner["session"], inner["path"], inner["subagent"]) == (session.id, str(source), True)
        assert cli("show", inner["ref"]).stdout == cli("show", inner["ref"], *named).stdout == "the narwhal is early"
        (deep,) = cli_json("search", "beluga", *named)["hits"]
        assert (deep["text"], deep["subagent"]) == ("the beluga is here", True)

    check()
    check(session.id[:20])
    keep_history(OpenSession.at_path(Workspace.load(), source))
    shutil.rmtree(projects)
    check()
    check(session.id[:20])
    check(source)


def test_a_secret_is_masked_before_anything_is_cut(projects, open_path, cli, cli_json):
    key, body = "sk-ant-api03-" + "Zq7x" * 24, [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKc{n}" for n in range(4)]
    pem = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----", "last line"])
    session = Builder()
    session.user("Go.")
    session.tool("Bash", f"{key} {'x' * 40} walrus {'y' * 110} {key}", command=f"deploy {'--fast ' * 24}{key}")
    session.tool("Bash", pem, command="cat key.pem")
    session.tool("Bash", f"{'a b ' * 600_000}\n{pem}\n{'c d ' * 600_000}", command="cat huge")
    path = session.write(projects)
    told = []
    for query in ("walrus", "deploy", body[2], "last line"):
        told += [agent_answer(open_path(path), query=query), cli("search", query).stdout]
        for hit in cli_json("search", query, path)["hits"]:
            told += [
                json.dumps(hit),
                cli("show", hit["ref"]).stdout,
                cli("show", hit["ref"], "--lines", hit["lines"][0]).stdout,
            ]
    assert not re.search("Zq7x|MIIEv", "".join(told))
    hits = cli_json("search", "last line", path)["hits"]
    assert sorted(hit["lines"] for hit in hits) == [[7], [8]]
    assert body[2] in cli("show", hits[0]["ref"], "--unmasked").stdout


def test_a_long_line_is_cut_around_the_match(search):
    session = Builder()
    session.user("a " * 5000 + "needle" + " b" * 5000)
    (hit,) = search("needle", session)
    assert "a needle b" in hit["text"]
    assert len(hit["text"]) < 300


def test_lines_of_an_item(session, search, cli, cli_json):
    ref = search("连接失败", session)[0]["ref"]
    assert cli("show", ref, "--lines", "4-99").stdout == 'said "stop" twice\ndone\n'
    assert cli_json("show", ref, "--lines", "1")["text"] == "starting\n"
    assert cli("show", f"{ref}.in").stdout == "command: cat app.log"
    assert "there is no line 9" in cli("show", ref, "--lines", "9-10", code=1).stderr
    assert "A-B" in cli("show", ref, "--lines", "3-2", code=1).stderr
    assert "not in the archive" in cli("show", "zzzzzzzz", code=1).stderr


def test_a_picture_comes_back_as_a_file(projects, cli, cli_json):
    session = Builder()
    session.user("Look.")
    session.reply(call := session.call("Read", file_path="/app/shot.png"))
    session.add(
        "user",
        message={"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": [IMAGE]}]},
    )
    session.reads(3)
    line = cli_json("micro", session.write(projects), "--deep", "--approve")["results"][0]["line"]
    path = re.fullmatch(r"\[attached: (.*)\]", cli("show", line.split()[-1]).stdout)[1]
    assert Path(path).read_bytes().startswith(b"\x89PNG")


def test_a_reference_outlasts_approvals_and_the_deletion_of_every_original(session, search, cli, cli_json, projects):
    session.tool("Bash", "the port is 8472\n" + filler(60), command="env")
    session.reads(3)
    source = session.write(projects)
    refs = [search(query, source)[0]["ref"] for query in ("连接失败", "8472")]
    folded = Path(cli_json("micro", source, "--deep", "--approve")["path"])
    more = continuing(folded, 1)
    more.reads(4)
    append(folded, more)
    last = json.loads(cli("approve", "-", "--json", stdin=cli("draft", folded).stdout).stdout)["path"]
    source.unlink()
    folded.unlink()
    hits = [search(query, last)[0] for query in ("连接失败", "port is 8472")]
    assert [(hit["ref"], hit["call"], hit["left_at"]) for hit in hits] == [(refs[0], 2, 4), (refs[1], 8, 11)]
    assert cli("show", refs[0]).stdout == LOG

    # The checkpoint names a command that works.
    command = re.search(r"`([^`]*) search WORDS (--lineage \w+)`", Path(last).read_text())
    assert Path(shlex.split(command[1])[0]).is_file()
    assert cli_json("search", "连接失败", *command[2].split())["hits"][0]["ref"] == refs[0]


def test_without_the_original_or_its_copy_the_archive_is_searched(session, search, cli, cli_json, projects, home):
    session.tool("Bash", "the port is 8472\n" + filler(40), command="env")
    source = session.write(projects)
    written = cli_json("micro", source, "--keep", 0, "--approve")["path"]
    source.unlink()
    shutil.rmtree(home / "data" / "lineages")
    (hit,) = search("port is 8472", written)
    assert hit["left_at"] is not None
    assert cli("show", hit["ref"]).stdout.endswith(filler(40))


def test_a_fork_recalls_what_its_parent_had_lost_before_it(session, search, projects):
    session.write(projects)
    boundary = max(index for index, record in enumerate(session.records) if record["type"] == "system")
    fork = Builder(id=2)
    marked = {"sessionId": fork.id, "forkedFrom": {"sessionId": session.id}}
    fork.records = [record | marked for record in session.records[boundary:]]
    session.user("Only the parent hears of quinces.")
    session.write(projects)
    assert [hit["session"] for hit in search("连接失败", fork)] == [session.id]
    assert not search("quinces", fork)


def test_references_are_made_as_stored_sessions_expect():
    item = replace(unrecorded("a", Kind.TOOL_RESULT, "", "", 0), tool_use_id="toolu_1")
    assert reference(item, "lineage") == "a4lf5o76"


def test_the_agent_gets_a_marked_capped_record_of_its_own_lineage_only(session, projects, open_path, search):
    session.tool("Bash", filler(3000, "huge"), command="dump")
    opened = open_path(session.write(projects))
    other = Builder(id=2)
    other.user("The other session knows of quinces.")
    foreign = search("quinces", other)[0]["ref"]

    answer = agent_answer(opened, query="连接失败")
    assert answer.startswith("[ctxvet recall] A record")
    assert LOG in agent_answer(opened, ref=re.search(r"ref (\w+):", answer)[1])
    assert "No hits" in agent_answer(opened, query="quinces")
    assert "no ref" in agent_answer(opened, ref=foreign)
    assert "the query is empty" in agent_answer(opened)

    ref, lines, pages = re.search(r"ref (\w+):", agent_answer(opened, query="huge_7"))[1], "1-", []
    while lines:
        page = agent_answer(opened, ref=ref, lines=lines)
        assert len(page) < MAX_CHARACTERS + 500
        pages.append(page.split("```output\n")[1].split("\n```")[0])
        lines = "".join(re.findall(r'again with lines "(.*)"', page))
    assert "\n".join(pages) == filler(3000, "huge")


def test_the_agent_reads_only_its_own_archived_results(session, projects, open_path, cli_json):
    session.reads(1)
    written = Path(cli_json("micro", session.write(projects), "--keep", 0, "--approve")["path"])
    archived = re.search(r'Archived at ([^"]+)"', written.read_text())[1]
    assert "compute(" in agent_answer(open_path(written), ref=archived)
    other = Builder(id=2)
    other.user("Hello.")
    assert "no ref" in agent_answer(open_path(other.write(projects)), ref=archived)


def test_what_a_compaction_made_the_agent_get_back(projects, open_path):
    session = Builder()
    session.user("Go.")
    session.tool("Read", "timeout = 30", file_path="/app/config.py", limit=50)
    session.compact("Read the config.\nIt sets some timeout.")
    session.tool("Read", "more", file_path="/app/config.py", offset=51)
    again = session.tool("Read", "timeout = 31", file_path="/app/config.py", limit=10)
    session.tool("Read", "timeout = 31", file_path="/app/config.py", limit=10)
    recalled = session.tool("mcp__ctxvet__recall", "timeout = 30", query="timeout")
    record = SessionRecord(open_path(session.write(projects)))

    (effect,) = compaction_effects(record)
    assert effect.context.first_call == 2
    assert [one.result.item.tool_use_id for one in effect.fetched_again] == [again]
    assert [one.result.item.tool_use_id for one in effect.recalled] == [recalled]
    (hit,) = search_record(record, "timeout = 30")
    followed = trail(hit, "timeout = 30")
    assert [line.text for line in followed.summary_lines] == ["It sets some timeout."]
    assert followed.fetched_again.call == 3
