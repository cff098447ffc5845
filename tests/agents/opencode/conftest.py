from contextlib import ExitStack

import pytest

from tests.support.opencode_rig import OpenCodeRig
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
