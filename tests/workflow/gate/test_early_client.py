"""The real client folds when that pays: after an offer, before a cold prompt, and under a standing approval."""

import base64
import json
import re
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gated import OPTIONS, requests
from tests.support.rig import reply, request_size, text, tool
from tests.support.tmux import wait_until
from tests.workflow.gate.test_gate_client import PICTURE
from tests.workflow.gate.test_long_task import long_task, requests_after_compactions

pytestmark = pytest.mark.client

OFFER = r"Fold ([\d.]+)k → ([\d.]+)k: about \$0\.\d+ less a call, paid back in \d+\.[\s\S]*1: fold +2: always +3: no"
SHOW_TRIGGER = 'echo "trigger=$CLAUDE_CODE_AUTO_COMPACT_WINDOW/$CLAUDE_AUTOCOMPACT_PCT_OVERRIDE."'


def pause():
    return reply(tool("Bash", command="touch begun; until [ -e go ]; do sleep 0.2; done"))


def grown(client, reads=19):
    client.turn("Audit all modules.", *long_task(client.rig, reads), tokens=None)


def test_an_offer_in_mid_turn_blocks_nothing_steals_no_key_and_lands_at_the_next_step(start, rig, cli_json):
    client = start(env={"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"})
    last = reply(tool("Bash", command=SHOW_TRIGGER))
    end = client.begin("Audit all modules.", *long_task(rig, 20), pause(), last, tokens=None)
    wait_until((rig.cwd / "begun").exists)
    after = float(client.see(OFFER)[2]) * 1000
    client.press("-l", "1. x")
    client.see(r"❯\s1\. x")
    client.press("C-u")
    assert not cli_json("log") and not requests_after_compactions(rig)
    client.answer("1")
    wait_until(lambda: cli_json("log"))
    (rig.cwd / "go").touch()
    sent = client.finish(end)
    (folded,) = requests_after_compactions(rig)
    assert request_size(folded) == pytest.approx(after, rel=0.25)
    assert "trigger=200000/." in sent and "last-of-0." not in sent and "Module 0 is next." in sent
    client.see(r"Fold, [\d.]+k → ~[\d.]+k tokens")
    assert [(event["status"], event["trigger"], event["standing"]) for event in cli_json("log")] == [
        ("delivered", "early", False)
    ]
    assert "1: fold" not in client.screen and "blocked" not in client.screen and not requests(rig, "summary")


def test_no_keeps_the_offer_away_and_always_is_a_standing_approval(start, rig, cli_json, home):
    (home / "config.toml").write_text("# mine\n")
    client = start("--model", "claude-sonnet-4-6[1m]")
    grown(client)
    client.see(OFFER)
    client.answer("3")
    wait_until(lambda: "1: fold" not in client.screen)
    client.turn("More.", *long_task(rig, 4, first=20), tokens=None)
    time.sleep(1)
    assert "1: fold" not in client.screen
    client.turn("Much more.", *long_task(rig, 18, first=30), tokens=None)
    client.see(OFFER)
    client.answer("2")
    client.see(r"Fold, [\d.]+k")
    assert (home / "config.toml").read_text().split() == ["#", "mine", "[gate]", "fold", "=", '"always"']
    client.turn("Again.", *long_task(rig, 22, first=50), tokens=None)
    assert [(event["status"], event["standing"]) for event in cli_json("log")][:2] == [
        ("delivered", False),
        ("delivered, standing approval", True),
    ]
    assert client.typed() == ["Audit all modules.", "More.", "Much more.", "Again."]


def aged(client):
    """Ends the client, and moves its transcript five hours back."""
    client.type("/exit")
    wait_until(client.terminal.has_ended)
    then = (datetime.now(UTC) - timedelta(hours=5)).strftime("%Y-%m-%dT%H")
    client.path.write_text(re.sub(r'(?<="timestamp":")[\d-]+T\d\d', then, client.path.read_text()))
    return client.id


def test_a_prompt_into_a_cold_context_is_folded_first_and_keeps_its_attachments(start, rig, cli_json):
    first = start()
    grown(first, reads=16)
    (rig.cwd / "notes.txt").write_text("ATTACHED-TEXT")
    (rig.cwd / "shot.png").write_bytes(base64.b64decode(PICTURE))
    client = start(resume=aged(first))
    rig.requests.clear()
    end = client.begin("Look at @notes.txt and @shot.png now", tokens=None)
    client.see(r"The cache has expired[\s\S]*saves about \$0\.\d\d now[\s\S]*❯ 1\. Fold")
    assert not requests(rig, "main")
    client.answer("Enter")
    sent = client.finish(end)
    assert len(requests(rig, "main")) == 1 and request_size(requests(rig, "main")[0]) < 60_000
    assert [sent.count(mark) for mark in ("Look at @notes.txt", "ATTACHED-TEXT", PICTURE, "last-of-0.")] == [1, 1, 1, 0]
    assert [event["status"] for event in cli_json("log")] == ["delivered"]


def test_with_auto_compact_off_a_cold_prompt_waits_in_its_box_for_the_fold(start, rig):
    first = start()
    grown(first, reads=16)
    client = start(resume=aged(first), env={"DISABLE_AUTO_COMPACT": "1"})
    rig.requests.clear()
    end = client.begin("Go on with it.", tokens=None)
    client.choose("Fold")
    client.see(r"Fold, [\d.]+k[\s\S]*❯\sGo on with it\.")
    client.answer("Enter")
    assert "last-of-0." not in client.finish(end) and len(requests(rig, "main")) == 1


def test_a_standing_approval_folds_in_one_long_turn_under_dash_p(rig, cli, cli_json):
    """The person's own PreCompact hook still runs, and no saved setting changes."""
    theirs = {"type": "command", "command": f"echo ran >> {rig.root / 'backups'}"}
    (rig.cfg / "settings.json").write_text(json.dumps({"hooks": {"PreCompact": [{"hooks": [theirs]}]}}))
    cli("gate", "install", "--fold", "always")
    settings = (rig.cfg / "settings.json").read_bytes()
    rig.script(*long_task(rig, 50), reply(tool("Bash", command=SHOW_TRIGGER)), reply(text("ALL-DONE")))
    done = rig.run("-p", *OPTIONS, "--session-id", uuid.uuid4(), stdin="Audit all modules.", timeout=400)
    assert done.stdout.strip() == "ALL-DONE" and not requests(rig, "summary")
    log = cli_json("log")
    assert len(log) >= 2 and {(event["status"], event["standing"]) for event in log} == {
        ("delivered, standing approval", True)
    }
    assert len(log) == len(requests_after_compactions(rig)) == (rig.root / "backups").read_text().count("ran")
    assert max(map(request_size, requests(rig, "main"))) < 160_000
    assert "trigger=/." in json.dumps(requests(rig, "main")[-1]["messages"])
    assert (rig.cfg / "settings.json").read_bytes() == settings


def test_a_subagent_that_works_meanwhile_is_not_compacted_by_the_lowered_trigger(rig, cli, cli_json):
    cli("gate", "install", "--fold", "always")
    respond = rig.respond

    def route(kind, body):
        if kind != "main" or "SUBAGENT-TASK" not in json.dumps(body["messages"][0]):
            return respond(kind, body)
        return reply(tool("Bash", command="true"), tokens=40_000) if rig.queue else reply(text("Dug."))

    rig.respond = route
    task = tool(
        "Agent", description="dig", prompt="SUBAGENT-TASK", subagent_type="general-purpose", run_in_background=True
    )
    rig.script(reply(task), *long_task(rig, 36), reply(text("ALL-DONE")))
    assert rig.run("-p", *OPTIONS, stdin="Audit all modules.", timeout=400).returncode == 0
    assert not rig.queue and cli_json("log") and not requests(rig, "summary")
