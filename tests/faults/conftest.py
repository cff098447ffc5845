"""These tests use the commands alone, on the synthetic transcripts in `cases/`."""

import json
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def case():
    return lambda name: CASES / f"{name}.jsonl"


@pytest.fixture
def own_case(case, projects):
    """A case as a session in the client's own folder."""

    def copy(name):
        projects.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(case(name), projects))

    return copy


@pytest.fixture
def reverted_thread(home):
    """The id of a Codex thread whose live rollout builds on an earlier one."""
    shutil.copytree(CASES / "codex-history-base", home / ".codex/sessions/2026/11/03")
    return "fa619774-8d11-4e37-8172-8a07bbab27f6"


@pytest.fixture
def draft(cli):
    return lambda session: cli("draft", session, "--keep-rounds", 0).stdout


@pytest.fixture
def approve(cli):
    return lambda text: Path(json.loads(cli("approve", "-", "--json", stdin=text).stdout)["path"])
