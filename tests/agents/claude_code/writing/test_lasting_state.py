"""However a session is rewritten, it keeps the records that say how it runs."""

import json
from pathlib import Path

import pytest

from tests.support.builder import Builder
from tests.support.cases import own_case


def records(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def state(path):
    """Less the session's id, which changes."""
    lines = records(path)
    session_id = lines[-1]["sessionId"]
    goals = [line["attachment"] for line in lines if line.get("attachment", {}).get("type") == "goal_status"]
    settings = [line for line in lines if "uuid" not in line and line["type"] != "custom-title"]
    return {json.dumps(line, sort_keys=True).replace(session_id, "ID") for line in (*goals, *settings)}


def work_on(path):
    last = [line for line in records(path) if "uuid" in line][-1]
    more = Builder(id=9)
    more.id, more.leaf = last["sessionId"], last["uuid"]
    more.user("Go on.")
    more.reply("Done.")
    with path.open("a", encoding="utf-8") as file:
        file.write(more.text())


@pytest.mark.parametrize("name", ["state-plan", "state-agent", "state-worktree", "state-goal"])
def test_state_outlasts_a_fold_a_checkpoint_and_its_undo(name, projects, cli, cli_json):
    source = own_case(name, projects)
    expected = state(source)
    folded = cli_json("micro", source, "--deep", "--rounds", 0, "--approve")["path"]
    draft = cli("draft", source, "--keep-rounds", 0).stdout
    approved = Path(json.loads(cli("approve", "-", "--json", stdin=draft).stdout)["path"])
    work_on(approved)
    source.unlink()
    restored = cli_json("undo")["path"]
    assert expected
    assert [state(path) for path in (folded, approved, restored)] == [expected] * 3
