import copy
import json
import re
import runpy
from pathlib import Path

import pytest

from ctxvet.api import Conversation, CtxvetError, Fate, Plan
from tests.support.foreign import MODEL, RULE, Messages, assert_valid_for_the_api, session

ROOT = Path(__file__).parent.parent


def test_the_ledger_is_the_command_lines(tmp_path, cli_json):
    log, _ = session(Messages)
    report = cli_json("report", log.write(tmp_path / "log.jsonl"), "--model", MODEL, "--window", 5000)
    conversation = Conversation(log.records, model=MODEL, window=5000)
    assert (conversation.ledger.total, conversation.state) == (report["context_tokens"], report["state"])
    assert conversation.ledger.layers == report["layers"]
    with_prefix = Conversation(log.records, system="You fix bugs.", tools=[{"name": "read_file"}])
    assert list(with_prefix.ledger.layers)[:2] == ["system_prompt", "tool_definitions"]


def test_micro_returns_new_messages_and_what_it_cleared_and_writes_nothing(home):
    log, ids = session(Messages)
    given = copy.deepcopy(log.records)
    conversation = Conversation(given)
    result = conversation.apply(conversation.micro(keep=2))
    assert_valid_for_the_api(result.messages)
    assert list(result.cleared) == ids[:6]
    assert result.cleared[ids[0]] == given[2]["content"][0]["content"]
    assert Conversation(result.messages).ledger.total == result.after_tokens < result.before_tokens / 2
    assert given == log.records == conversation.apply(conversation.micro(keep=0, tools=["bash"])).messages
    assert [path.name for path in home.iterdir()] == ["bin"]


def test_fold_takes_calls_and_results_in_pairs_and_keeps_what_was_said():
    log, ids = session(Messages)
    conversation = Conversation(log.records)
    result = conversation.apply(conversation.fold(keep_rounds=2))
    assert_valid_for_the_api(result.messages)
    written = json.dumps(result.messages)
    assert len(result.cleared) >= 5
    assert list(result.cleared) == [id for id in ids if f'"tool_use_id": "{id}"' not in written]
    assert RULE in written
    assert result.after_tokens < result.before_tokens / 2


@pytest.mark.parametrize("keep_rounds", range(4))
@pytest.mark.parametrize("how", ["checkpoint", "fold"])
def test_a_system_message_in_mid_conversation_stays_between_a_users_turn_and_a_reply(how, keep_rounds):
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "deploy"}}
    system = {"role": "system", "content": [{"type": "text", "text": "Answer in French."}, addition]}
    messages = session(Messages)[0].records
    messages[3:3] = [system]
    messages += [{"role": "user", "content": "And now?"}]
    conversation = Conversation(messages)
    plan = conversation.fold(keep_rounds) if how == "fold" else conversation.checkpoint(RULE, keep_rounds)
    written = conversation.apply(plan).messages
    index = written.index(system)
    assert [message["role"] for message in written[index - 1 : index + 2]] in (
        ["user", "system", "assistant"],
        ["user", "system"],
    )
    assert_valid_for_the_api(written[:index] + written[index + 1 :])


def test_a_checkpoint_that_loses_a_rule_is_refused():
    conversation = Conversation(session(Messages)[0].records)
    assert conversation.rules == [RULE]
    careless = conversation.checkpoint("The cart was read.", keep_rounds=2)
    assert conversation.missing_rules(careless) == [RULE]
    with pytest.raises(CtxvetError, match="migrations"):
        conversation.apply(careless)
    assert len(conversation.apply(careless, allow_missing=True).messages) == 4
    result = conversation.apply(conversation.checkpoint(f"The cart was read. {RULE}"))
    assert_valid_for_the_api(result.messages)
    assert RULE in json.dumps(result.messages[0])


def test_a_plan_holds_for_a_longer_conversation_and_for_no_other():
    log, _ = session(Messages)
    conversation = Conversation(log.records)
    plans = conversation.micro(), conversation.checkpoint(RULE)
    log.user("This came later.")
    for plan in plans:
        assert Conversation(log.records).apply(plan).messages[-1] == log.records[-1]
        with pytest.raises(CtxvetError, match="draft again"):
            Conversation(log.records[:1]).apply(plan)


def test_a_plan_can_be_made_by_hand():
    log, ids = session(Messages)
    conversation = Conversation(log.records)
    entry = next(entry for entry in conversation.ledger.entries[::-1] if entry.item.kind == "tool_result")
    assert list(conversation.apply(Plan({entry.item.id: Fate.DROP})).cleared) == ids[-1:]


def test_the_sdks_blocks_are_taken_as_they_come():
    from anthropic.types import TextBlock

    reply = {"role": "assistant", "content": [TextBlock(type="text", text="Hello.")]}
    written = Conversation([{"role": "user", "content": "Hi."}, reply]).apply(Plan()).messages
    assert written[1]["content"] == [{"type": "text", "text": "Hello."}]


@pytest.mark.parametrize("message", ["hello", {"role": "user", "content": 7}, {"role": "user", "content": {1}}])
def test_a_message_that_cannot_be_read_is_an_error_and_not_a_gap(message):
    for messages in ([message], [{"role": "user", "content": "Hi."}, message]):
        with pytest.raises(CtxvetError):
            Conversation(messages)


def test_the_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "agent_loop.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "fold" in printed
    assert "checkpoint" in printed


def test_the_manuals_code_runs():
    page = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    names = {"messages": session(Messages)[0].records, "summarise": lambda messages: "The cart was read."}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert_valid_for_the_api(names["messages"])
    assert "[ctxvet checkpoint]" in json.dumps(names["messages"][0])


def test_a_verbatim_fate_survives_a_checkpoint():
    log, _ = session(Messages)
    conversation = Conversation(log.records)
    result = next(item for item in conversation.ledger.session.items if item.kind == "tool_result")
    plan = Plan({result.id: Fate.VERBATIM}, conversation.checkpoint(RULE, keep_rounds=1).checkpoint)
    kept = json.dumps(conversation.apply(plan).messages[0])
    assert json.dumps(log.records[2]["content"][0]["content"])[1:-1] in kept
