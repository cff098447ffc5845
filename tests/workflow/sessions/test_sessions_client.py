"""The real Claude Code, gated, through what people do between compactions."""

import json
import time

import pytest

from ctxvet.workflow import holds
from tests.support.gated import PAST_TRIGGER, start  # noqa: F401 (a fixture)
from tests.support.rig import reply, text, tool
from tests.support.tmux import wait_until

pytestmark = pytest.mark.client

KEY = "sk-ant-api03-" + "Zq7x" * 12


def follow(client, words):
    """Points the client's helper at the session in which `words` were typed last."""
    holding = [path for path in client.rig.sessions.glob("*.jsonl") if words in path.read_text()]
    client.path = max(holding, key=lambda path: path.stat().st_mtime)
    client.id = client.path.stem


def command(client, line):
    client.type(line)
    time.sleep(2)


def checkpoint(client):
    """Returns the draft, and the request that follows its approval."""
    wait_until(lambda: holds.is_gated(client.opened))
    draft = client.draft("- A line of mine.")
    assert client.outcome(client.approve(draft)["event_id"]) == "delivered"
    return draft.read_text(), client.turn("go on")


def summarised(client):
    """Returns the request that follows the client's own summary."""
    client.cli("gate", "allow", client.path)
    wait_until(lambda: "MOCK-SUMMARY" in client.path.read_text())
    return client.turn("after the summary")


def recalled(client, **arguments):
    client.turn("look it up", reply(tool("mcp__ctxvet__recall", **arguments)))
    return client.results


def test_two_tasks_in_one_process_share_nothing_and_a_branch_keeps_all(start, rig, cli):  # noqa: F811
    rig.run("-p", "--model", "claude-sonnet-4-6", stdin="An older task about pears.")
    (older,) = rig.sessions.glob("*.jsonl")
    client = start()
    first = client.id
    client.turn("Never edit FIRST-RULE.")
    client.work()
    cli("memory", client.path, "--pin", "FIRST-PIN")
    assert "FIRST-PIN" in checkpoint(client)[1]

    for way, name in (("/clear", "plums"), (f"/resume {older.stem}", "quinces")):
        command(client, way)
        client.work(name)
        follow(client, f"more on {name}")
        assert "FIRST-" not in "".join(checkpoint(client))
        assert "No hits" in recalled(client, query="alpha_399")
        sent = summarised(client)
        assert f"study {name}" in sent and "FIRST-" not in sent

    command(client, f"/resume {first}")
    command(client, "/branch")
    client.work("figs")
    follow(client, "more on figs")
    assert client.id != first
    draft, sent = checkpoint(client)
    assert all(words in draft and words in sent for words in ("FIRST-RULE", "FIRST-PIN"))
    assert "plums" not in sent and "quinces" not in sent
    assert "alpha_399" in recalled(client, query="alpha_399")


def test_a_removed_key_does_not_come_back_by_recall_or_by_a_later_summary(start, rig, cli, cli_json):  # noqa: F811
    client = start()
    client.turn(f"Deploy with {KEY} today.")
    client.work()
    draft = client.draft("- A line of mine.")
    draft.write_text(draft.read_text().replace(KEY, "the key"))
    assert client.outcome(client.approve(draft)["event_id"]) == "delivered"
    since = len(rig.requests)
    assert "Deploy with ****" in recalled(client, query="Deploy today")
    for hit in cli_json("search", "Deploy today", client.path)["hits"]:
        recalled(client, ref=hit["ref"])
    summarised(client)
    assert "Zq7x" not in json.dumps(rig.requests[since:])


def test_closing_the_terminal_at_the_checkpoint_question_leaves_nothing_unlisted(start, rig, cli_json, home):  # noqa: F811
    client = start()
    client.turn("Count the WALRUSES.")
    client.work()
    rig.script(reply(client.read("last"), tokens=PAST_TRIGGER), reply(text("ALL-DONE")))
    client.type("go on")
    client.choose("Checkpoint")
    client.see("Approve")
    client.terminal.__exit__()
    listed = {file["path"] for stored in cli_json("stored") for file in stored["files"]}
    files = [path for folder in (home / "data", rig.root / "tmp") for path in folder.rglob("*") if path.is_file()]
    assert {str(path) for path in files if b"WALRUSES" in path.read_bytes()} <= listed
