"""What version 0.1 stored still opens, here after a move to another machine.

`0.1.0/` was written by that version from a synthetic session: a pin, a micro-compact, work, a checkpoint with one rule
overridden, more work, and a draft.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.checkpointing import context_text, work_on

DATA = Path(__file__).parent / "0.1.0"
OLD_PROJECTS = "/home/dev/.claude/projects/-home-dev-app"
ORIGINAL = "00000000-0000-4001-8000-000000000000"
RULES = ("Never touch the vendor folder.", "Always round half up.", "Never log card numbers.")
PIN = "The budget is 40 ms."


@pytest.fixture
def draft(home, projects):
    shutil.copytree(DATA / "ctxvet", home / "data")
    shutil.copytree(DATA / "sessions", projects)
    shutil.copy(DATA / "config.toml", home)
    return (DATA / "draft.md").read_text().replace(OLD_PROJECTS, projects.as_posix())


def test_the_log_verifies_and_the_archive_reads(draft, cli, cli_json):
    micro, checkpoint = cli_json("log")
    assert [(event["verified"], event["status"]) for event in (micro, checkpoint)] == [(True, "delivered")] * 2
    assert checkpoint["overridden"] == ["Do not rename the columns."]
    assert "compute(" in cli("show", micro["archived_artifacts"][0]["path"]).stdout
    assert "present in the context" in cli("log", "--rule", RULES[0]).stdout


def test_memory_pins_and_config_apply(draft, cli, cli_json):
    notes = cli("memory", ORIGINAL).stdout
    assert all(text in notes for text in (*RULES[:2], PIN))
    assert "rename" not in notes
    assert len(cli_json("micro", ORIGINAL)["cleared"]) == 2


def test_its_draft_is_approved_and_a_later_one_keeps_everything(draft, cli, cli_json, open_path, tmp_path):
    (tmp_path / "draft.md").write_text(draft)
    result = open_path(cli_json("approve", tmp_path / "draft.md")["path"])
    work_on(result, 4)
    later = cli("draft", result.path).stdout
    assert all(text in later for text in (*RULES, PIN, "Ask finance about refunds.", "Check the coupons."))
    assert "rename" not in later


def test_undo_goes_back_through_both_approvals(draft, cli_json, open_path):
    first = cli_json("log")[0]["event_id"]
    back = open_path(cli_json("undo", first)["path"])
    text = context_text(back)
    assert [text.count(prompt) for prompt in ("Fix the rounding", "Now the tax", "Now the discounts")] == [1, 1, 1]
    assert "Archived at" not in text


def test_undo_refuses_an_original_that_was_saved_again(draft, projects, cli, cli_json):
    original = projects / f"{ORIGINAL}.jsonl"
    original.write_bytes(original.read_bytes().replace(b"\n", b"\r\n"))
    assert "was changed after the approval" in cli("undo", cli_json("log")[0]["event_id"], code=1).stderr
