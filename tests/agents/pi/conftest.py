from contextlib import ExitStack

import pytest

from ctxvet.session.items import Kind
from tests.support.pi_rig import PiRig
from tests.support.pi_sessions import Script


@pytest.fixture
def script(home):
    return Script(home)


@pytest.fixture
def real_files(corpus):
    return {path.stem: path for path in sorted((corpus.parent / "pi-sessions").glob("*/*.jsonl"))}


@pytest.fixture
def start_pi(tmp_path_factory, monkeypatch):
    """Starts the mock. ctxvet sees the client's scratch folder as the person's own."""
    with ExitStack() as running:

        def start(settings=None, window=200_000, api="responses"):
            rig = running.enter_context(PiRig(tmp_path_factory.mktemp("rig"), settings, window, api))
            (rig.cwd / "AGENTS.md").write_text("Use tabs.\n")
            monkeypatch.setenv("PI_CODING_AGENT_DIR", str(rig.folder))
            monkeypatch.chdir(rig.cwd)
            return rig

        yield start


@pytest.fixture
def texts_of(open_path):
    """Of a session's messages, as it is or as one of its calls sent it."""

    def read(path, call=None):
        opened = open_path(path)
        items = (opened.at(call) if call else opened.snapshot).session.items
        messages = (item for item in items if item.recorded and item.kind is not Kind.PREFIX and not item.standing)
        return [opened.body(item).text for item in messages]

    return read
