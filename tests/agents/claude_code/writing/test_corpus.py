"""Real sessions, judged by their raw records: approval carries their state, and undo outlives their deletion."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.checkpointing import approved

pytestmark = pytest.mark.corpus

FOLDER = Path(os.environ.get("CTXVET_TEST_CORPUS", "no-corpus")) / "claude-code"
FILES = [path for path in sorted(FOLDER.rglob("*.jsonl")) if not path.name.startswith("agent-")]
STATE = ("permission-mode", "mode", "agent-name", "agent-setting", "worktree-state", "pr-link", "atis-latch")


def last_state(path):
    state = {}
    for line in path.read_bytes().split(b"\n"):
        if line.strip() and (record := json.loads(line)).get("type") in STATE:
            state[record["type"]] = json.dumps(record).replace(record["sessionId"], "ID")
    return state


def conversation(opened):
    items = (item for item in opened.snapshot.session.items if item.recorded)
    return [(item.kind, opened.body(item).text) for item in items]


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(FOLDER))[-50:])
def test_a_checkpoint_keeps_the_state_and_is_undone_without_its_original(path, projects, open_path, cli, cli_json):
    projects.mkdir(parents=True)
    source = open_path(shutil.copyfile(path, projects / path.name))
    if sum(bool(item.reply) for item in source.snapshot.session.items) < 12:
        pytest.skip("too short for a checkpoint")
    before = conversation(source)
    result = approved(source, allow_missing=True)
    assert last_state(result.path) == last_state(path)
    assert not result.snapshot.session.problems
    assert result.snapshot.ledger.total == cli_json("log")[0]["after_tokens"]
    source.path.unlink()
    back = open_path(cli_json("undo")["path"])
    assert conversation(back) == before
    assert last_state(back.path) == last_state(path)
