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


@pytest.fixture
def approve(cli, cli_json, tmp_path):
    def run(kind, session, *options):
        if kind != "checkpoint":
            return cli_json("micro", session, "--approve", *(["--deep"] if kind == "deep" else ["--keep", 1]), *options)
        draft = tmp_path / "draft.md"
        draft.write_text(cli("draft", session, "--keep-rounds", 2).stdout, encoding="utf-8")
        return cli_json("approve", draft, *options)

    return run
