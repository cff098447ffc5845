"""The gate's side of Codex's hooks, without the client."""

import json

import pytest

from ctxvet.agents import registry
from ctxvet.agents.gate import Answer, Attendance, Question
from tests.contract.story import tell
from tests.support.codex_sessions import Script


@pytest.fixture
def gate(home):
    return registry.agent("codex").gate(home / "data", home / "config.toml")


def compacting(script, **fields):
    sent = {"hook_event_name": "PreCompact", "transcript_path": script.save(), "trigger": "auto"}
    return json.dumps(sent | fields).encode()


@pytest.mark.parametrize(
    ("trigger", "turn", "attendance"),
    [
        ("user", {"approval_policy": "on-request"}, Attendance.ASKS),
        ("user", {"approval_policy": {"granular": {}}}, Attendance.ASKS),
        ("user", {"approval_policy": "never"}, Attendance.AUTO),
        ("user", {"approval_policy": "on-request", "approvals_reviewer": "auto_review"}, Attendance.AUTO),
        ("exec", {"approval_policy": "on-request"}, Attendance.HEADLESS),
    ],
)
def test_it_waits_as_codexs_own_prompts_do(trigger, turn, attendance, script, gate):
    tell(script).add("turn_context", turn)
    script.event("task_started", turn_attribution={"turn_trigger": trigger})
    assert gate.parse("hook", compacting(script)).attendance is attendance


def test_a_subagent_is_never_held(script, home, gate):
    assert gate.parse("hook", compacting(tell(script), agent_id="a1")).event == "ignored"
    reviewer = tell(Script(home, number=2, source={"subagent": "review"}))
    assert gate.parse("hook", compacting(reviewer)).event == "ignored"


def test_after_the_countdown_codex_compacts_and_the_log_says_so(script, home, cli):
    (home / "config.toml").write_text("[gate]\nwait = 1\n")
    places = ("--data", home / "data", "--config", home / "config.toml", "--agent", "codex")
    assert cli("gate", "hook", *places, stdin=compacting(tell(script))).stdout == ""
    script.compact("The cart was read.")
    script.save()
    assert "unreviewed" in cli("log").stdout


def test_uninstall_restores_the_persons_own_hooks(home, cli):
    path = home / ".codex" / "hooks.json"
    path.parent.mkdir()
    own = b'{\r\n\t"hooks": {"PreCompact": [{"hooks": [{"type": "command", "command": "mine"}]}]}}'
    path.write_bytes(own)
    assert "trust" in cli("gate", "install", "--agent", "codex").output
    assert json.loads(path.read_bytes())["hooks"]["PreCompact"][0]["hooks"][0]["command"] == "mine"
    cli("gate", "uninstall")
    assert path.read_bytes() == own


def test_what_landed_is_shown_with_the_use_of_a_subscription(script, gate):
    limits = {"primary": {"used_percent": 42.0, "window_minutes": 10080}, "secondary": None, "plan_type": "team"}
    tell(script).event("token_count", rate_limits=limits)
    reply = gate.reply("hook", Question(event="landed", session=script.save()), Answer("say", "Folded."))
    assert reply == {"systemMessage": "Folded. · week 42%"}
