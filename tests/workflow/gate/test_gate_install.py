"""Installing the gate changes only what it says, and uninstalling reverses it."""

import json
import os
import sys
from pathlib import Path

import pytest

THEIRS = {"matcher": "auto", "hooks": [{"type": "command", "command": "echo théirs"}]}
FULL = {"model": "opus", "env": {"CLAUDE_CODE_PLUGIN_DIRS": "/theirs"}, "hooks": {"PreCompact": [THEIRS]}}


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    return home / ".claude" / "settings.json"


@pytest.mark.parametrize(
    "original",
    [
        b"",
        b"{}",
        b'{"env": {}, "hooks": {"PreCompact": []}}',
        b'  { "a" :[1,\n\n 2.50], "b":"\\u00e9\\ud800" }\n\n',
        json.dumps(FULL).encode(),
        b"\xef\xbb\xbf" + json.dumps(FULL, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode(),
    ],
)
def test_install_then_uninstall_gives_the_same_bytes(cli, cli_json, settings, original):
    settings.write_bytes(original)
    assert "hooks.PreCompact" in cli("gate", "install").stdout
    assert "already" in cli("gate", "install").stdout
    status = cli_json("gate", "status")
    assert (status["plugin"], status["hook"], status["problems"]) == (True, True, [])
    cli("gate", "uninstall")
    assert settings.read_bytes() == original
    assert not cli_json("gate", "status")["hook"]


def test_a_file_that_install_made_is_removed(cli, settings):
    cli("gate", "install")
    cli("gate", "uninstall")
    assert not settings.exists()
    assert "not in" in cli("gate", "uninstall").stdout


def test_other_settings_are_kept_and_so_are_later_changes(cli, settings):
    settings.write_text(json.dumps(FULL))
    cli("gate", "install")
    installed = json.loads(settings.read_text(encoding="utf-8"))
    assert installed["hooks"]["PreCompact"][0] == THEIRS
    folders = installed["env"]["CLAUDE_CODE_PLUGIN_DIRS"].split(os.pathsep)
    assert folders == ["/theirs", cli("gate", "path").stdout.strip()]
    settings.write_text(json.dumps(installed | {"model": "sonnet"}))
    cli("gate", "uninstall")
    assert json.loads(settings.read_text(encoding="utf-8")) == FULL | {"model": "sonnet"}


def test_a_link_stays_a_link_and_its_target_keeps_its_mode(cli, settings, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text("{ }")
    target.chmod(0o644)
    settings.symlink_to(target)
    cli("gate", "install")
    assert "PreCompact" in target.read_text()
    cli("gate", "uninstall")
    assert settings.is_symlink() and target.read_text() == "{ }" and target.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(
    "original", [b"{", b"[]", b'{"env": null}', b'{"hooks": {"Stop": [3]}}', "{}".encode("utf-16")]
)
def test_a_file_that_cannot_be_understood_is_left_alone(cli, settings, original):
    settings.write_bytes(original)
    assert cli("gate", "install", code=1).stderr.count("\n") == 1
    assert settings.read_bytes() == original


def test_installing_again_repairs_a_moved_ctxvet(cli, settings, monkeypatch):
    settings.write_text("{ }")
    with monkeypatch.context() as moved:
        moved.setattr(sys, "executable", "/an old place/python")
        cli("gate", "install")
    assert "has moved" in cli("gate", "status", code=1).stdout
    cli("gate", "install")
    cli("gate", "status")
    assert "old place" not in settings.read_text() and settings.read_text().count("gate hook") == 3
    cli("gate", "uninstall")
    assert settings.read_text() == "{ }"


def test_path_gives_a_plugin_that_calls_ctxvet_by_absolute_path(cli, settings):
    folder = Path(cli("gate", "path").stdout.strip())
    assert json.loads((folder / ".claude-plugin" / "plugin.json").read_text())["name"] == "ctxvet"
    assert json.dumps(sys.executable) in (folder / "hooks" / "where.js").read_text()
    assert not settings.exists()
