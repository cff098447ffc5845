"""What the real OpenCode sends after an approval is a history that each kind of provider accepts."""

import json
import subprocess

import pytest

from ctxvet.store.mailbox import held_sessions
from ctxvet.store.places import data_folder
from tests.support.agent_rig import MODELS, PATIENCE, reply, text, thinking
from tests.support.builder import filler
from tests.support.opencode_rig import READS, RULE, TASK, OpenCode1Rig
from tests.support.tmux import wait_until

pytestmark = pytest.mark.agents

every_api = pytest.mark.parametrize("api", MODELS)
STARTED = "select 1 from session_message where type = 'compaction'"


@every_api
def test_each_strategy_in_a_new_session_of_opencode_1(api, start_opencode, approve):
    rig = start_opencode(api=api, kind=OpenCode1Rig)
    rig.script_reads(8, lines=400)
    rig.ask(TASK)
    session, whole = f"{rig.store}#{rig.latest()}", rig.last()["tokens"]
    for kind in ("micro", "deep", "checkpoint"):
        sent = rig.ask("next", approve(kind, session)["session_id"])[-1]
        assert (kind, sent["api"], rig.faults()) == (kind, api, [])
        assert sent["tokens"] < whole


@every_api
def test_each_strategy_through_the_gate(api, gated, approve, cli_json):
    rig = gated(config='wait = "forever"', api=api, reads=2 * READS + 4)
    command = rig.command(*rig.turn(TASK, None, []))
    with subprocess.Popen(command, cwd=rig.cwd, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as client:
        try:
            wait_until(rig.kinds)
            for number, kind in enumerate(["micro", "deep", "checkpoint", "deep"]):
                wait_until(lambda number=number: len(rig.rows(STARTED)) > number or client.poll() is not None)
                wait_until(lambda: held_sessions(data_folder()) or client.poll() is not None)
                if client.poll() is None:
                    approve(kind, f"{rig.store}#{rig.latest()}")
            assert client.wait(PATIENCE) == 0
        finally:
            client.terminate()
    rig.ask("next", rig.latest())
    assert (set(rig.kinds()), rig.faults()) == ({"main"}, [])
    assert len([event for event in cli_json("log") if event["status"] == "delivered"]) >= 3


@every_api
def test_the_fallback_where_no_fold_frees_enough(api, gated, cli_json):
    rig = gated(api=api, reads=6, lines=5)
    for number, answer in enumerate(rig.queue[:-1]):
        answer["blocks"].insert(1, text(filler(1100, f"prose{number}")))
    rig.script(reply(thinking("Again."), text("Nothing new.")))
    rig.ask(TASK)
    assert rig.kinds().count("summary") == 1
    assert RULE in json.dumps(rig.last()["body"])
    rig.ask("aside", rig.latest(), "--fork")
    assert "[ctxvet" in json.dumps(rig.last()["body"])
    assert rig.faults() == []
    assert cli_json("log")[-1]["unreviewed"]
