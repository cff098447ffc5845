"""Calls, cost and the first call's remainder. The expected dollars are those that the client itself records."""

import json

import pytest

from ctxvet.ledger.cache import misses
from ctxvet.session.items import Layer
from ctxvet.store import prices
from ctxvet.store.prices import cost_of
from tests.support.builder import Builder, filler
from tests.support.histories import check_sums


@pytest.fixture
def session():
    built = Builder("claude-opus-4-8")
    built.clock = built.clock.replace(month=11)
    built.user("Count the pears.")
    return built


@pytest.fixture
def opened(session, tmp_path, open_path):
    return lambda: open_path(session.write(tmp_path))


def reply_with(session, *blocks, **usage):
    session.reply(*blocks or ["Done."])
    message = session.records[-1]["message"]
    message["usage"] = usage
    return message


def step(kind, tokens, **fields):
    return {"type": kind, "input_tokens": tokens, "output_tokens": 100} | fields


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"input_tokens": 100_000, "output_tokens": 10}, 0.50025),
        ({"input_tokens": 100_000, "output_tokens": 10, "speed": "fast"}, 1.0005),
        ({"input_tokens": 100_000, "output_tokens": 10, "speed": "fast", "inference_geo": "us"}, 1.0005 * 1.1),
        ({"input_tokens": 1000, "server_tool_use": {"web_search_requests": 3}}, 0.035),
        (
            {
                "input_tokens": 186_000,
                "iterations": [
                    step("message", 92_500),
                    step("advisor_message", 93_000, model="claude-opus-4-6"),
                    step("message", 93_500),
                ],
            },
            1.4025,
        ),
    ],
)
def test_the_cost_of_a_call(usage, dollars, session, opened):
    reply_with(session, **usage)
    assert cost_of(opened().history().calls[0]).total == pytest.approx(dollars)


def test_prices_are_those_of_the_day_and_are_looked_up_once(home, monkeypatch):
    def long_input(day):
        prices.prices_for.cache_clear()
        prices._schedule.cache_clear()
        return prices.prices_for("claude-opus-4-6", day=day).at(300_000).input

    assert long_input("2026-03-01") == 10
    with monkeypatch.context() as patch:
        patch.delattr(prices, "_looked_up")
        assert long_input("2026-04-01") == 5
    (home / "data" / "prices.json").write_text("{damaged")
    assert long_input("2026-04-01") == 5


@pytest.mark.parametrize("folder", ["{session}/subagents", "{session}/subagents/workflows/w1", "."])
def test_subagents_calls_count_once_wherever_the_client_keeps_them(folder, session, opened, tmp_path):
    call = session.call("Agent", description="count", prompt="Count.")
    reply_with(session, call, input_tokens=20_000)
    session.result(call, "Nine.", toolUseResult={"agentId": "a1"})
    subagent = Builder(session.model, id=2)
    subagent.user("Count.")
    subagent.records.append(session.records[1])  # one that forked repeats its parent's call
    reply_with(subagent, input_tokens=150_000)
    path = tmp_path / folder.format(session=session.id) / "agent-a1.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record | {"isSidechain": True}) + "\n" for record in subagent.records))
    (found,) = opened().history().subagents
    assert (found.title, found.tool_use_id, [one.input for one in found.calls]) == ("Count.", call["id"], [150_000])


def test_a_subagent_whose_file_is_gone_counts_by_its_progress_records(session, opened):
    message = reply_with(session, input_tokens=20_000) | {"id": "other", "usage": {"input_tokens": 150_000}}
    step = {"type": "agent_progress", "agentId": "a1", "prompt": "Count."}
    session.add("progress", data=step | {"message": {"type": "assistant", "message": message}}, parentToolUseID="t1")
    (found,) = opened().history().subagents
    assert (found.title, found.tool_use_id, [one.input for one in found.calls]) == ("Count.", "t1", [150_000])


def test_a_copied_reply_is_no_call_although_it_keeps_its_iterations(session, opened):
    original = reply_with(session, input_tokens=183_000, iterations=[step("message", 183_000)])
    source = session.leaf
    session.compact("Summary.")
    session.add("assistant", message=original | {"usage": original["usage"] | {"input_tokens": 0}}, copyOf=source)
    assert (opened().snapshot.session.calls, opened().snapshot.state) == ((), "ok")
    assert len(opened().history().calls) == 1


@pytest.mark.parametrize("reply_id", ["relay", "msg_" + "0" * 24])
def test_a_gateway_that_gives_every_reply_one_id(reply_id, session, opened, tmp_path, open_path):
    session.reads(2)
    session.compact("Summary.")
    session.reads(3, thinking=50)
    session.parallel(filler(5), filler(6))
    session.reply("Done.")
    honest = open_path(session.write(tmp_path / "honest"))
    for record in session.records:
        if record["type"] == "assistant":
            record["message"]["id"] = reply_id
    relayed = opened()
    assert len({call.key for call in relayed.history().calls}) == len(honest.history().calls) == 7
    assert [(e.item.id, e.tokens, e.round) for e in relayed.snapshot.entries] == [
        (e.item.id, e.tokens, e.round) for e in honest.snapshot.entries
    ]
    assert [relayed.at(n).ledger.total for n in range(1, 8)] == [call.input for call in honest.history().calls]


def test_such_a_gateway_after_an_approval_zeroed_the_usage(session, opened):
    session.reads(3)
    session.reply("Done.")
    replies = [record["message"] for record in session.records if record["type"] == "assistant"]
    for message in replies:
        message["id"] = "relay"
    for message in replies[:-1]:
        message["usage"] = {"input_tokens": 0}
    assert (opened().snapshot.ledger.total, opened().snapshot.entries[-1].round) == (session.size, 4)


def test_a_gateway_that_gives_usage_on_a_replys_last_line_alone(session, opened):
    session.reads(2, thinking=50)
    for record in (session.records[1], session.records[4]):
        record["message"]["usage"] = {"input_tokens": 0}
    assert [entry.round for entry in opened().snapshot.entries] == [0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("reason", "cause", "recorded"),
    [("system_changed", "the system prompt changed", True), ("unavailable", "expired after 2 h idle", False)],
)
def test_a_recorded_cause_of_a_cache_miss_beats_a_guess(reason, cause, recorded, session, opened):
    session.reply("One.")
    session.user("Again.")
    session.clock, session.cached = session.clock.replace(hour=11, minute=1), 0
    session.reply("Two.")
    session.records[-1]["message"]["diagnostics"] = {"cache_miss_reason": {"type": reason}}
    miss = misses(opened().history().calls)[1]
    assert (miss.cause, miss.recorded) == (cause, recorded)


def test_files_that_an_old_client_restored_are_not_the_prefix(session, opened):
    session.version = "2.1.37"
    session.reply("One.")
    session.compact("Summary.", prefix=24_000)
    session.reply("Two.")
    ledger = opened().snapshot.ledger
    check_sums(ledger)
    assert ledger.layers[Layer.PREFIX] == pytest.approx(20_000, abs=10)
    assert (ledger.entries[1].item.id, ledger.entries[1].tokens) == ("restored", pytest.approx(4000, abs=10))


def test_what_a_forked_subagent_inherited_is_not_the_prefix(session, opened):
    reply_with(session, input_tokens=120_000)
    session.records.insert(0, {"type": "fork-context-ref", "parentSessionId": "p"})
    inherited = opened().snapshot.entries[1]
    assert (inherited.item.title, inherited.tokens > 99_000) == ("inherited from the parent session", True)
