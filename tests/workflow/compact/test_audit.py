"""What past compactions kept and lost."""

from ctxvet.workflow.compact.audit import audit
from tests.support.checkpointing import approved, working_session

RULES = ("Never touch the vendor folder.", "Always run the linter before committing.", "不要修改数据库结构。")


def test_verbatim_paraphrased_absent_and_invented_are_told_apart(cli, cli_json, tmp_path):
    session = working_session(*RULES)
    session.compact(f"{RULES[0]}\n\nThe linter should be run before each commit.\n\nWe edited src/ghost.py.")
    session.reply("Going on.")
    session.compact("Nothing to say.")
    session.reply("Going on.")
    first, second = cli_json("audit", path := session.write(tmp_path))["compactions"]
    kept = [[check["kept"] for check in found["checks"] if check["topic"] == "rule"] for found in (first, second)]
    assert kept == [["verbatim", "probably paraphrased", "absent"], ["absent"] * 3]
    assert first["unsupported"] == [{"topic": "path", "text": "src/ghost.py"}]
    assert RULES[2] in cli("audit", path).stdout


def test_a_session_with_no_compaction_says_so(cli, tmp_path):
    assert "no compaction" in cli("audit", working_session().write(tmp_path)).stderr


def test_our_own_checkpoint_is_audited_against_its_source(open_path, tmp_path):
    (found,) = audit(approved(open_path(working_session(*RULES).write(tmp_path))))
    assert found.ours
    assert found.tally("rule") == {"verbatim": 3}
    assert found.unsupported == []
