"""What the real client holds after folds that went through the gate."""

import json
import re

import pytest

from tests.support.gated import blocks, requests, start  # noqa: F401 (a fixture)
from tests.support.rig import reply, text, tool
from tests.support.strict import faults

pytestmark = pytest.mark.client


def fold(client, cli_json):
    event = cli_json("micro", client.path, "--deep", "--rounds", 1, "--approve")["event_id"]
    assert client.outcome(event) == "delivered"


def test_rewind_lists_each_prompt_once_and_can_restore_code(start, rig, cli_json):  # noqa: F811
    (rig.cwd / "CLAUDE.md").write_text("RULE-OF-THE-PROJECT")
    client = start("--allowedTools", "Write")
    write = tool("Write", file_path=str(rig.cwd / "made.txt"), content="one")
    client.turn("make a file", reply(text("Writing."), write), reply(client.read("alpha")))
    for name in ("beta", "gamma"):
        client.turn(f"study {name}", reply(text("Reading."), client.read(name)))
        fold(client, cli_json)
    sent = client.turn("and now")
    assert sent.count("RULE-OF-THE-PROJECT") == 1
    assert not faults("messages", requests(rig, "main")[-1])
    assert client.typed() == ["make a file", "study beta", "study gamma", "and now"]
    assert "local-command" not in client.screen

    client.type("/rewind")
    listed = client.see(r"Restore the code and/or conversation[\s\S]*made.txt[\s\S]*\(current\)")[0]
    assert re.findall(r"make a file|study \w+|made.txt", listed) == [
        "make a file",
        "made.txt",
        "study beta",
        "study gamma",
    ]
    assert "No code restore" not in listed


def test_the_blocks_of_a_tool_that_the_api_ran_never_become_prose(start, rig, cli_json):  # noqa: F811
    client = start()
    asked = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "advisor", "input": {}}
    advice = {"type": "advisor_redacted_result", "encrypted_content": "RU5DUllQVEVE"}
    answered = {"type": "advisor_tool_result", "tool_use_id": "srvtoolu_1", "content": advice}
    client.turn("ask", reply(text("Asking."), asked, answered, client.read("alpha")), reply(client.read("beta")))
    client.turn("more", reply(client.read("gamma")))
    fold(client, cli_json)
    sent = json.loads(client.turn("and now"))
    assert "Asking." in json.dumps(blocks(sent, "text"))
    assert "RU5DUllQVEVE" not in json.dumps(blocks(sent, "text"))
    assert not faults("messages", requests(rig, "main")[-1])


def test_an_attached_file_outlasts_one_fold_and_goes_once_it_is_old(start, rig, cli_json):  # noqa: F811
    (rig.cwd / "spec.md").write_text("THE-SPEC " * 200)
    client = start()
    client.turn("follow @spec.md please", reply(client.read("alpha")))
    fold(client, cli_json)
    assert "THE-SPEC" in client.turn("go on", reply(client.read("beta")))
    client.turn("and on", reply(client.read("gamma")))
    fold(client, cli_json)
    sent = client.turn("and now")
    assert "THE-SPEC" not in sent
    assert "(attached spec.md)" in sent


def test_prompts_that_were_folded_twice_are_quoted_once_and_come_back_once(start, rig, cli, cli_json, open_path):  # noqa: F811
    client = start()
    prompts = [f"study {name}" for name in ("alpha", "beta", "gamma")]
    for prompt in prompts:
        client.turn(prompt, reply(text("Reading."), client.read(prompt.split()[1])))
        fold(client, cli_json)
    client.turn("and now")
    draft = cli("draft", client.path, "--keep-rounds", 0).stdout
    assert [draft.count(f"```user\n{prompt}\n") for prompt in prompts] == [1, 1, 1]
    assert "local-command" not in draft

    undone = open_path(cli_json("undo", cli_json("log")[0]["event_id"])["path"])
    items = undone.snapshot.session.items
    assert [undone.body(item).words for item in items if item.typed] == [*prompts, "and now"]
    assert [item.path.rpartition("/")[2] for item in items if item.kind == "tool_result"] == [
        "alpha.py",
        "beta.py",
        "gamma.py",
    ]
