"""The whole loop, through the commands, for every agent."""

from pathlib import Path

import pytest

from ctxvet.compaction.strategies.registry import OFFERED
from ctxvet.session.items import Kind
from tests.contract.story import FAILURE, NEEDLE, PROMPT, REPLY, RULE, go_on


@pytest.fixture(autouse=True)
def _writes_without_a_client(script, request):
    """An agent whose sessions are written through its own client has a stand-in for that."""
    if install := getattr(script, "install_importer", None):
        install(request.getfixturevalue("home") / "bin")


@pytest.fixture
def text_of(open_path):
    def read(name):
        opened = open_path(name)
        return "\n".join(opened.body(item).text for item in opened.snapshot.session.items)

    return read


@pytest.fixture
def approve(cli, cli_json, tmp_path):
    def run(kind, session):
        if kind != "checkpoint":
            return cli_json("micro", session, "--approve", *(["--deep"] if kind == "fold" else []))
        draft = tmp_path / "draft.md"
        draft.write_text(cli("draft", session, "--keep-rounds", 0).stdout, encoding="utf-8")
        return cli_json("approve", draft)

    return run


KINDS = pytest.mark.parametrize("kind", [strategy.key for strategy in OFFERED])


@KINDS
def test_approval_writes_a_new_session_that_is_as_predicted(kind, script, session, approve, cli_json, text_of):
    original = text_of(session)
    outcome = approve(kind, session)
    assert outcome["session_id"] not in ("", script.id)
    assert outcome["session_id"] in outcome["resume_command"]
    assert outcome["after_tokens"] < outcome["before_tokens"]
    report = cli_json("report", outcome["session_id"])
    assert report["context_tokens"] == pytest.approx(outcome["after_tokens"], rel=0.02)
    assert all(words in text_of(outcome["path"]) for words in (PROMPT, REPLY, FAILURE))
    assert text_of(session) == original


@KINDS
def test_calls_stay_paired(kind, session, approve, open_path):
    items = open_path(approve(kind, session)["path"]).snapshot.session.items
    calls, results = ([i.tool_use_id for i in items if i.kind is side] for side in (Kind.TOOL_USE, Kind.TOOL_RESULT))
    assert calls == results


def test_a_source_file_is_never_changed(session, approve):
    location = Path(session.partition("#")[0])
    before = location.read_bytes()
    outcome = approve("clear", session)
    assert outcome["path"].startswith(f"{location}#") or location.read_bytes() == before


def test_a_draft_knows_the_work(session, cli):
    draft = cli("draft", session, "--keep-rounds", 0).stdout
    assert all(words in draft for words in (RULE, "cart.py", FAILURE))


@KINDS
def test_undo_leads_back(kind, session, approve, cli_json, text_of):
    approve(kind, session)
    assert text_of(cli_json("undo")["path"]) == text_of(session)


def test_what_left_can_be_found_after_the_original_is_gone(script, session, approve, cli, cli_json):
    result = approve("fold", session)["path"]
    script.delete()
    hit = cli_json("search", NEEDLE, result)["hits"][0]
    assert NEEDLE in hit["text"]
    assert "fee_19" in cli("show", hit["ref"]).stdout


def test_a_rule_and_a_pin_outlast_a_native_compaction_and_two_approvals(script, approve, cli, text_of):
    session = go_on(script).save()
    cli("memory", session, "--pin", "The staging port is 8443.")
    first = approve("fold", session)["path"]
    script.delete()
    text = text_of(approve("checkpoint", first)["path"])
    assert RULE in text
    assert "The staging port is 8443." in text


def test_a_native_compaction_is_audited_and_searched(script, cli_json):
    session = go_on(script).save()
    (compaction,) = cli_json("audit", session)["compactions"]
    assert RULE in [check["text"] for check in compaction["checks"]]
    hit = cli_json("search", NEEDLE, session)["hits"][0]
    assert hit["left_at"] == len(script.sent) - 3
