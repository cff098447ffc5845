"""What past compactions kept and lost."""

from ctxvet.workflow.compact import audit as auditing
from ctxvet.workflow.compact.audit import audit
from tests.support.checkpointing import approved, working_session

RULES = ("Never touch the vendor folder.", "Always run the linter before committing.", "永远不要修改数据库结构。")


def test_a_rule_is_verbatim_or_not_and_the_nearest_passage_is_shown(cli, cli_json, tmp_path):
    session = working_session(*RULES)
    session.compact(f"{RULES[0]}\n\nSkip the linter before committing.\n\nWe edited src/ghost.py.")
    session.reply("Going on.")
    session.compact("Nothing to say.")
    session.reply("Going on.")
    first, second = cli_json("audit", path := session.write(tmp_path))["compactions"]
    kept = [[check["kept"] for check in found["checks"] if check["topic"] == "rule"] for found in (first, second)]
    assert kept == [["verbatim", "not verbatim", "not verbatim"], ["not verbatim"] * 3]
    assert [check["nearest"] for check in first["checks"][:3]] == ["", "Skip the linter before committing.", ""]
    assert "nearest        Skip the linter" in cli("audit", path).stdout
    assert first["unsupported"] == [{"topic": "path", "text": "src/ghost.py"}]
    assert RULES[2] in cli("audit", path).stdout


def test_a_background_command_that_ended_before_the_compaction_is_checked(cli_json, tmp_path):
    session = working_session()
    call = session.call("Bash", command="pytest", run_in_background=True)
    session.reply(call)
    session.result(call, "Command running in background with ID: b1", toolUseResult={"backgroundTaskId": "b1"})
    session.user("<task-notification>\n<task-id>b1</task-id>\n<status>failed</status>\n</task-notification>")
    session.reply("It failed.")
    session.compact("Nothing to say.")
    session.reply("Going on.")
    assert len(cli_json("audit", session.write(tmp_path))["compactions"]) == 1


def test_a_session_with_no_compaction_says_so(cli, tmp_path):
    assert "no compaction" in cli("audit", working_session().write(tmp_path)).stderr


def test_our_own_checkpoint_is_audited_against_its_source(open_path, tmp_path):
    (found,) = audit(approved(open_path(working_session(*RULES).write(tmp_path))))
    assert found.ours
    assert found.tally("rule") == {"verbatim": 3}
    assert found.unsupported == []


def test_a_remark_after_a_true_quotation_is_no_claim(open_path, tmp_path):
    session = working_session("why is the total off?", f"Here is the log: {'x ' * 50}what happened?")
    session.compact(
        '- User asked "why is the total off?" - and the cause proved to be double rounding in the discount step\n'
        '- "Here is the log: [a long log] what happened?"\n'
        '- User asked "drop the orders table at once" - and it was done'
    )
    session.reply("Going on.")
    (found,) = audit(open_path(session.write(tmp_path)))
    assert ["orders table" in claim.text for claim in found.unsupported] == [True]


def test_old_rules_are_always_checked_and_old_messages_up_to_a_limit(open_path, tmp_path):
    session = working_session(RULES[0])
    for number in range(30):
        for part in range(5):
            session.user(f"Look at part {number}.{part}")
        session.reply("Seen.")
        session.compact("Nothing to say.")
    last = audit(open_path(session.write(tmp_path)))[-1]
    assert (last.tally("rule").total(), last.tally("prompt").total()) == (1, 105)


def test_a_message_is_listed_once_where_it_was_lost(cli, tmp_path):
    session = working_session("Count the pears.", RULES[0])
    for _ in range(3):
        session.compact("Nothing to say.")
        session.reply("Going on.")
    path = session.write(tmp_path)
    assert [cli("audit", path, *more).stdout.count("prompt Count the pears.") for more in ([], ["--all"])] == [1, 3]
    assert cli("audit", path).stdout.count(f"rule   {RULES[0]}") == 3


def test_a_long_sessions_audits_come_from_the_index_as_from_the_file(open_path, tmp_path, monkeypatch):
    audited, audit_next = [], auditing._audit_next
    monkeypatch.setattr(auditing, "_audit_next", lambda *given: audited.append(1) or audit_next(*given))
    session, counts = working_session(*RULES), []
    for compactions in (5, 0, 2):
        for number in range(compactions):
            session.user(f"Never skip part {len(session.records)}.{number}.")
            session.compact("Nothing to say.")
            session.reply("Going on.")
        path = session.write(tmp_path)
        expected = audit(open_path(path))
        audited.clear()
        with monkeypatch.context() as patch:
            patch.setattr("ctxvet.workflow.index.growth.LONG_BYTES", 0)
            assert audit(open_path(path)) == expected
        counts.append(len(audited))
    assert counts == [5, 1, 3]


def test_a_quotation_has_its_source_in_a_result_or_in_a_message_of_long_ago(open_path, tmp_path):
    session = working_session("the total is off by one cent")
    session.compact("Nothing to say.")
    session.tool("Bash", "shard seven is\n**not** healthy, says ops/shards.py", command="check")
    session.compact(
        '- "the total is off by one cent"\n- "shard seven is not healthy"\n- "shard seven is very healthy"'
        "\nops/shards.py"
    )
    session.reply("Going on.")
    found = audit(open_path(session.write(tmp_path)))[-1]
    assert [claim.text for claim in found.unsupported] == ["shard seven is very healthy"]


def test_a_fold_that_landed_through_the_gate_is_no_summary(open_path, tmp_path):
    session = working_session(*RULES)
    first_reply = next(record for record in session.records if record["type"] == "assistant")
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=session.leaf)
    session.user(RULES[0])
    session.add("assistant", message=first_reply["message"] | {"id": "msg_kept"})
    opened = open_path(session.write(tmp_path))
    assert len(list(opened.contexts())) == 2
    assert audit(opened) == []
