"""Every test gets a scratch HOME, PATH and environment, so that none can reach a real client or its keys."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from ctxvet.cli import commands
from ctxvet.store import debug_log
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.rig import Rig

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

_PASSED_ON = ("PYTEST_", "CTXVET_TEST_", "TEXTUAL_SNAPSHOT", "SYSTEMROOT")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    (folder / "bin").mkdir()
    for name in list(os.environ):
        if not name.startswith(_PASSED_ON):
            monkeypatch.delenv(name)
    scratch = {"HOME": folder, "USERPROFILE": folder, "PATH": folder / "bin", "CTXVET_HOME": folder / "data"}
    scratch |= {"CLAUDE_CONFIG_DIR": folder / ".claude", "CTXVET_CONFIG": folder / "config.toml"}
    for name, value in (scratch | {"LANG": "C.UTF-8", "TERM": "xterm-256color", "TZ": "UTC"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("ctxvet.agents.claude_code.settings.MANAGED_FOLDER", folder / "managed")
    return folder


@pytest.fixture
def projects(home):
    """A project folder of the person's own client."""
    return home / ".claude" / "projects" / "-home-dev-app"


@pytest.fixture
def open_path():
    return lambda path: OpenSession.at_path(Workspace.load(), Path(path))


@pytest.fixture
def cli(monkeypatch):
    """Runs a command in this process, and checks its exit code. An internal error fails the test."""

    def raise_again(error):
        raise error

    monkeypatch.setattr(debug_log, "report_unexpected", raise_again)

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(commands, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def cli_json(cli):
    return lambda *arguments: json.loads(cli(*arguments, "--json").stdout)


@pytest.fixture(scope="session")
def corpus():
    return Path(os.environ["CTXVET_TEST_CORPUS"])


@pytest.fixture
def rig(tmp_path_factory, monkeypatch):
    """The real client's scratch folders and mock API. ctxvet sees that client as the person's own."""
    with Rig(tmp_path_factory.mktemp("rig")) as running:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(running.cfg))
        yield running
