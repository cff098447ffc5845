import os
from contextlib import ExitStack

import pytest

from ctxvet.store.places import config_file
from tests.support.opencode_rig import READS, OpenCodeRig
from tests.support.opencode_sessions import Script


@pytest.fixture
def script(home):
    script = Script(home)
    script.install_importer(home / "bin")
    return script


@pytest.fixture
def start_opencode(tmp_path_factory, monkeypatch):
    """Starts the mock. ctxvet sees the client's scratch folders as the person's own."""
    with ExitStack() as running:

        def start(settings=None, window=200_000, api="responses", kind=OpenCodeRig):
            rig = running.enter_context(kind(tmp_path_factory.mktemp("rig"), settings, window, api))
            (rig.cwd / "AGENTS.md").write_text("Use tabs.\n")
            for name, value in rig.env.items():
                monkeypatch.setenv(name, value)
            monkeypatch.chdir(rig.cwd)
            return rig

        yield start


@pytest.fixture
def texts_of(open_path):
    def read(path):
        opened = open_path(path)
        return [opened.body(item).text for item in opened.snapshot.session.items]

    return read


@pytest.fixture
def gated(start_opencode, cli):
    """Starts a gated client with a task of many reads, which by default outgrows the window once."""

    def start(settings=None, config="", reads=READS, window=48_000, api="responses", lines=250):
        rig = start_opencode(settings, window, api)
        rig.env |= {name: os.environ[name] for name in ("CTXVET_HOME", "CTXVET_CONFIG")}
        config_file().write_text(f"[gate]\n{config}\n")
        cli("gate", "install", "--agent", "opencode")
        rig.script_reads(reads, lines)
        return rig

    return start
