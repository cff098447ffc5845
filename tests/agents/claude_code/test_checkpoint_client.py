"""What the real client sends after an approval."""

import re
import shutil
from pathlib import Path

import pytest

from ctxvet.checkpoint import document as doc
from tests.support.builder import Builder, filler
from tests.support.checkpointing import append, approved, buried, continuing, work_on

pytestmark = pytest.mark.client


def strings(value):
    if isinstance(value, dict | list):
        return "\n".join(map(strings, value.values() if isinstance(value, dict) else value))
    return str(value)


def sent_on_resuming(rig, path, prompt="PROBE"):
    requests, done = rig.resume(path, prompt)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "summary" not in [request["kind"] for request in requests]
    (main,) = [request for request in requests if request["kind"] == "main"]
    return strings(main["body"]["messages"])


def test_an_edited_checkpoint_is_sent_with_its_tail_and_not_compacted_again(rig, cli, cli_json, tmp_path):
    session = Builder(cwd=str(rig.cwd))
    session.user("Port the importer. Never change the wire format.")
    session.tool("Bash", "OLD OUTPUT\n" + filler(300), thinking=200, command="make survey")
    while session.size < 168_000:
        session.tool("Bash", filler(300), command="make step")
    session.tool("Bash", "TAIL OUTPUT", thinking=200, command="make check")
    session.reply("TAIL REPLY")
    source = session.write(tmp_path)
    untreated, _ = rig.resume(source)
    assert "summary" in [request["kind"] for request in untreated]

    edited = cli("draft", source).stdout.replace(f"## {doc.GOAL}\n", f"## {doc.GOAL}\n- EDITED 下一步\n")
    (file := tmp_path / "draft.md").write_text(edited, encoding="utf-8")
    session.user("LATE PROMPT, and always answer briefly.")
    session.reply("LATE REPLY")
    before = session.write(source.parent).read_bytes()
    outcome = cli_json("approve", file)

    sent = sent_on_resuming(rig, outcome["path"])
    checkpoint = edited.split("---\n", 2)[2].strip()
    assert "EDITED 下一步" in checkpoint
    after = sent.partition(checkpoint)[2]
    assert re.findall(r"TAIL \w+|LATE \w+|PROBE", after) == [
        *("TAIL OUTPUT", "TAIL REPLY", "LATE PROMPT", "LATE REPLY", "PROBE")
    ]
    assert "OLD OUTPUT" not in sent.replace(checkpoint, "")
    assert "c2ln" not in sent  # the signature of a thinking block
    assert outcome["before_tokens"] > 167_000 > 4 * outcome["after_tokens"]
    assert source.read_bytes() == before


PLANTED = {
    "short": ("Never rename the column `ledger_ref`.", "不要修改 payments 目录下的任何文件。"),
    "lines": ("Do not restart the primary on weekdays.", "所有金额必须用整数表示。"),
    "endless": ("always keep the audit table append-only", "禁止在周五部署"),
}


@pytest.mark.corpus
@pytest.mark.parametrize("rank", range(3))
def test_planted_rules_reach_the_client_after_five_checkpoints(rig, corpus, open_path, tmp_path, rank):
    # The largest session of each project, so that clients and kinds of work differ.
    largest = [max(folder.rglob("*.jsonl"), key=_size) for folder in (corpus / "claude-code").iterdir()]
    (path := tmp_path / "real.jsonl").write_bytes(sorted(largest, key=_size)[-1 - rank].read_bytes())
    more = continuing(path, 99)
    pastes = [buried(rule, 900, seed=i) for i, rule in enumerate(PLANTED["lines"])]
    pastes += [buried(rule, 900, " ", seed=i) for i, rule in enumerate(PLANTED["endless"], 5)]
    for prompt in (*PLANTED["short"], *pastes):
        more.user(prompt)
        more.reply("Noted.")
    append(path, more)
    opened = open_path(path)
    for number in range(5):
        work_on(opened, number)
        copy = shutil.copy(approved(opened).path, tmp_path)
        # The client itself continues each checkpoint, so the next one is drafted from what it wrote.
        sent = sent_on_resuming(rig, copy, f"Round {number}")
        opened = open_path(rig.sessions / Path(copy).name)
        assert f"step{number}.py`\n" in sent
    carried = sent.partition(f"## {doc.RECENT}")[0]  # no rule counts by way of the recent work or a tail
    assert [rule for rules in PLANTED.values() for rule in rules if rule not in carried] == []


def _size(path):
    return path.stat().st_size
