"""The gate's side in Python: installing, and what a plugin's question means."""

import json

import pytest

from ctxvet.agents import registry
from ctxvet.agents.gate import Attendance
from tests.contract.story import tell
from tests.support import opencode_1_sessions


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if "data" not in path.parts}


@pytest.mark.parametrize("existing", [None, "opencode.json", "plugins/theirs.js"])
def test_uninstall_restores_exactly(existing, script, home, cli, cli_json):
    script.save()
    (home / "bin" / "opencode").unlink()  # It cannot load a plugin.
    if existing:
        file = home / ".config/opencode" / existing
        file.parent.mkdir(parents=True)
        file.write_text("{}")
    before = tree(home)
    assert "plugins/ctxvet" in cli("gate", "install", "--agent", "opencode").output.replace("\\", "/")
    cli("gate", "install", "--agent", "opencode")
    status = cli_json("gate", "status")
    assert [agent["plugin"] for agent in status["agents"] if agent["agent"] == "opencode"] == [True]
    cli("gate", "uninstall", "--agent", "opencode")
    assert tree(home) == before


def test_a_gate_installed_before_the_first_session_is_found_without_its_name(home, cli):
    cli("gate", "install", "--agent", "opencode")
    assert "Removed the gate from OpenCode" in cli("gate", "uninstall").output
    assert not (home / ".config/opencode/plugins/ctxvet").exists()


def test_a_folder_of_that_name_which_is_not_ours_is_left_alone(home, cli):
    folder = home / ".config/opencode/plugins/ctxvet"
    folder.mkdir(parents=True)
    (folder / "server.js").write_text("theirs")
    assert "not ctxvet's" in cli("gate", "install", "--agent", "opencode", code=1).output
    cli("gate", "uninstall", "--agent", "opencode")
    assert (folder / "server.js").read_text() == "theirs"


@pytest.mark.parametrize(
    ("viewer", "config", "attendance"),
    [
        (None, {"permission": "ask"}, Attendance.HEADLESS),
        ({}, {}, Attendance.AUTO),
        ({}, {"permission": {"bash": {"*": "ask"}}}, Attendance.ASKS),
        ({}, {"permissions": [{"action": "edit", "resource": "*", "effect": "ask"}]}, Attendance.ASKS),
        ({"auto": True}, {"permission": "ask"}, Attendance.AUTO),
    ],
)
def test_it_waits_as_the_clients_own_prompts_do(viewer, config, attendance, script, home, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", json.dumps(config))
    tell(script).add("compaction", status="running", reason="auto", summary="")
    session = script.save()
    gate = registry.agent("opencode").gate(home / "data", home / "config.toml")
    question = gate.parse("answer", json.dumps({"event": "compact", "session": script.id, "viewer": viewer}).encode())
    assert (question.session, question.trigger, question.attendance) == (session, "auto", attendance)
    assert question.can_ask is (viewer is not None)


def test_a_summary_that_is_prepared_ahead_is_not_held(script, home):
    tell(script).save()
    gate = registry.agent("opencode").gate(home / "data", home / "config.toml")
    assert gate.parse("answer", json.dumps({"event": "compact", "session": script.id}).encode()).event == "ignored"


def test_it_says_that_opencode_1_has_no_gate(home, cli):
    tell(opencode_1_sessions.Script(home)).save()
    assert "OpenCode 1 has no gate" in cli("gate", "install", "--agent", "opencode", code=1).output
    assert not (home / ".config/opencode").exists()


def test_status_says_when_the_person_has_gone_back_to_opencode_1(script, home, cli):
    tell(script).save()
    cli("gate", "install", "--agent", "opencode")
    tell(opencode_1_sessions.Script(home, number=2)).save()
    assert "OpenCode 1 has no gate" in cli("gate", "status", code=1).output


def test_status_names_a_plugin_that_competes(script, home, cli):
    cli("gate", "install", "--agent", "opencode")
    (home / ".config/opencode/plugins/theirs.ts").write_text('ctx.session.hook("compaction", summarise)')
    gate = registry.agent("opencode").gate(home / "data", home / "config.toml")
    (note,) = gate.installation(home).notes
    assert "theirs.ts" in note


def test_it_is_not_installed_into_a_client_that_is_too_old(home, cli):
    program = home / "bin" / "opencode"
    program.write_text("#!/bin/sh\necho opencode v2.1.2")
    program.chmod(0o755)
    assert "2.2.5 or later" in cli("gate", "install", "--agent", "opencode", code=1).output
