"""`list`, `usage` and `search` over an agent's store give the same answers with the index as without."""

import pytest

from ctxvet.store import index
from ctxvet.workflow.board.live import LiveSessions
from ctxvet.workflow.workspace import Workspace
from tests.contract.story import NEEDLE, go_on, tell


@pytest.fixture
def answers(cli_json):
    """Checks them against those of a fresh read, and leaves the index as the first reading left it."""

    def ask():
        return cli_json("list"), cli_json("usage", "--all"), cli_json("search", NEEDLE)["hits"]

    def checked():
        found, folder = ask(), index.path_of(Workspace.load().data).parent
        aside = folder.rename(folder.with_name("aside"))
        assert ask() == found
        index.discard(folder.parent)
        folder.rmdir()
        aside.rename(folder)
        return found

    return checked


def test_the_answers_follow_appends_compactions_and_deletion(script, new_script, answers, cli_json, cli, home):
    other = new_script(2)
    other.prompt("Rename the walrus.")
    other.say("It is renamed.")
    sessions = [script.save(), other.save()]
    listed, usage, hits = answers()
    assert {found["path"] for found in listed} == set(sessions)
    assert [(hit["session"], hit["left_at"]) for hit in hits] == [(script.id, None)]
    assert NEEDLE in cli("show", hits[0]["ref"]).stdout

    go_on(script).save()
    listed, usage, hits = answers()
    reports = [cli_json("report", session, "--history") for session in sessions]
    assert {found["context_tokens"] for found in listed} == {report["context_tokens"] for report in reports}
    assert usage["cost_usd"] == pytest.approx(sum(report["history"]["cost_usd"] for report in reports))
    assert usage["cost_usd"] == pytest.approx(sum(source["cost_usd"] for source in usage["sources"]))
    sent = sum(call["input_tokens"] for report in reports for call in report["history"]["calls"])
    assert sum(source["carried_tokens"] for source in usage["sources"]) == sent
    assert (usage["sessions"], usage["compactions"]) == (2, 1)
    assert hits[0]["left_at"]

    script.delete()
    listed, usage, hits = answers()
    assert ([found["id"] for found in listed], usage["sessions"], hits) == ([other.id], 1, [])
    assert b"round its totals" not in index.path_of(home / "data").read_bytes()


def test_a_running_session_is_followed(new_script, monkeypatch):
    monkeypatch.setattr("ctxvet.workflow.board.listing.LIVE_SECONDS", 10**10)
    script = tell(new_script())
    script.save()
    live = LiveSessions(Workspace.load())
    live.look()
    (before,) = live.rows
    script.prompt("And the tax?")
    script.say("It is right.")
    script.save()
    live.look()
    assert live.rows[0].history.calls == before.history.calls + 1
    assert live.rows[0].summary.context_tokens > before.summary.context_tokens
