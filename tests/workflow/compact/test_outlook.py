"""The inspector's forecast of what each way to compact frees."""

import pytest

from ctxvet.workflow.compact.propose import estimates
from tests.support.builder import Builder, filler


def test_a_checkpoint_frees_what_was_forecast_also_after_a_compaction(tmp_path, open_path, cli, cli_json):
    session = Builder()
    session.user(f"Count the pears in these crates.\n{filler(100, 'crate')}")
    session.reply("Counted.")
    session.compact("They counted pears.")
    for number in range(12):
        session.tool("Bash", filler(300, f"row{number}"), command=f"weigh {number}")
    opened = open_path(path := session.write(tmp_path))
    forecast = estimates(opened, opened.snapshot)["checkpoint"]
    (draft := tmp_path / "draft.md").write_text(cli("draft", path).stdout, encoding="utf-8")
    outcome = cli_json("approve", draft)
    assert "crate_99" in draft.read_text(encoding="utf-8")
    assert outcome["after_tokens"] == pytest.approx(forecast, rel=0.1)
