from contextlib import ExitStack

import pytest

from tests.support.codex_rig import CodexRig
from tests.support.codex_sessions import Script


@pytest.fixture
def script(home):
    return Script(home)


@pytest.fixture
def start_codex(tmp_path_factory, monkeypatch):
    """Starts the mock. ctxvet sees the client's scratch folder as the person's own."""
    with ExitStack() as running:

        def start(settings="", built_in=False):
            rig = running.enter_context(CodexRig(tmp_path_factory.mktemp("rig"), settings, built_in))
            (rig.cwd / "AGENTS.md").write_text("Use tabs.\n")
            monkeypatch.setenv("CODEX_HOME", str(rig.store))
            monkeypatch.chdir(rig.cwd)
            return rig

        yield start


@pytest.fixture
def texts_of(open_path):
    def read(path):
        opened = open_path(path)
        items = (item for item in opened.snapshot.session.items if item.name != "configuration_update")
        return [opened.body(item).text for item in items]

    return read
