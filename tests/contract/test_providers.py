"""If the real client's request passed a strict provider before an approval, it passes after it."""

import json
from itertools import pairwise

import pytest

from ctxvet.compaction.strategies.registry import OFFERED
from tests.support import rig as claude
from tests.support import strict
from tests.support.agent_rig import MODELS, reply, shell, text, thinking
from tests.support.codex_rig import CodexRig
from tests.support.opencode_rig import OpenCodeRig
from tests.support.pi_rig import PiRig

pytestmark = pytest.mark.client

# For each turn, its rounds: what the agent says, and how many commands it runs at once.
TURNS = {"Survey": [("", 1), ("Looking.", 2), ("", 1)], "Mend": [("Mending.", 1), ("", 2), ("Checking.", 1)]}


def commands(turn, step, count):
    return [f"seq -f '{turn}{step}{number}-%g' 400" for number in range(count)]


def approve(strategy, session, cli, cli_json, folder):
    if strategy.key != "checkpoint":
        options = {"clear": ("--keep", 1), "fold": ("--deep", "--rounds", 2)}[strategy.key]
        return cli_json("micro", session, "--approve", *options)
    (draft := folder / "draft.md").write_text(cli("draft", session, "--keep-rounds", 2).stdout, encoding="utf-8")
    return cli_json("approve", draft)


def sign_thinking(rig, field):
    """Has the mock bind each thinking block to the request that it answers, as Anthropic's API does."""
    respond = rig.respond

    def signing(kind, body):
        answer = respond(kind, body)
        for block in answer.get("blocks") or answer.get("content") or ():
            if block["type"] == "thinking":
                block[field] = strict.signature(body)
        return answer

    rig.respond = signing


def check(api, before, after, strategy):
    options = {}
    if api == "responses":
        reasoned = [(one, other) for one, other in pairwise(before["input"]) if one.get("type") == "reasoning"]
        options["led_to"] = {one["id"]: other["id"] for one, other in reasoned if "id" in one and "id" in other}
    assert strict.faults(api, before, **options) == []
    assert strict.faults(api, after, **options) == [], strategy.key
    sent = json.dumps(after)
    assert "Mend20-400" in sent
    assert "Survey00-200" not in sent or strategy.key == "checkpoint", strategy.key


@pytest.mark.parametrize(
    ("kind", "api"), [(CodexRig, "responses"), *((kind, api) for kind in (PiRig, OpenCodeRig) for api in MODELS)]
)
def test_each_strategy_on_each_api(kind, api, tmp_path, monkeypatch, cli, cli_json):
    with kind(tmp_path / "rig", **({} if kind is CodexRig else {"api": api})) as rig:
        for name, value in rig.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(rig.cwd)
        if api == "messages":
            sign_thinking(rig, "secret")
        session = None
        for turn, rounds in TURNS.items():
            for step, (words, count) in enumerate(rounds):
                calls = map(shell, commands(turn, step, count))
                rig.script(reply(thinking("Hm."), *[text(words)] * bool(words), *calls))
            rig.script(reply(thinking("Enough."), text(f"{turn} is done.")))
            rig.ask(f"{turn} please", session)
            session = cli_json("report", "latest")["session_id"]
        before = rig.last()["body"]
        for strategy in OFFERED:
            rig.ask("Go on", approve(strategy, session, cli, cli_json, tmp_path)["session_id"])
            check(api, before, rig.last()["body"], strategy)


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-5-6"])
def test_each_strategy_in_claude_code(model, rig, tmp_path, cli, cli_json):
    options = "-p", "--model", model, "--allowedTools", "Bash"
    sign_thinking(rig, "signature")
    for number, (turn, rounds) in enumerate(TURNS.items()):
        for step, (words, count) in enumerate(rounds):
            calls = (claude.tool("Bash", command=command) for command in commands(turn, step, count))
            rig.script(claude.reply(claude.thinking("Hm."), *[claude.text(words)] * bool(words), *calls))
        rig.script(claude.reply(claude.text(f"{turn} is done.")))
        rig.run(*options, *["--continue"] * number, stdin=f"{turn} please")
    (session,) = rig.sessions.glob("*.jsonl")
    before = rig.requests[-1]["body"]
    for strategy in OFFERED:
        rig.run(*options, "--resume", approve(strategy, session, cli, cli_json, tmp_path)["session_id"], stdin="Go on")
        check("messages", before, rig.requests[-1]["body"], strategy)
