"""Early folds, the fallback and the gate's clock, without a client."""

import json
import re
import threading
import time

import pytest

from ctxvet.store.mailbox import Order
from ctxvet.workflow import holds
from tests.support.builder import filler
from tests.support.tmux import wait_until
from tests.workflow.gate.test_gate import keys, status_input

WARM = {"trigger": "early", "cold": False}


@pytest.fixture
def large(gated):
    """About 120k tokens, most of them old results."""
    gated.builder.reads(20, lines=200)
    return gated


def total(session):
    return session.opened.snapshot.ledger.total


def thousands(pattern, text):
    return float(re.search(pattern, text)[1]) * 1000


def configure(home, text):
    (home / "config.toml").write_text(f"[gate]\n{text}\n")


def grow_until_offered(session, event):
    """Returns the size, and the lines that held just before."""
    lines = None
    while not (answer := session.ask(event, **WARM))["offer"]:
        lines = answer["lines"]
        assert total(session) < lines["step" if event == "step" else "quiet"]
        session.builder.reads(1, lines=200)
    return total(session), lines


def test_the_lines_say_when_the_offer_comes_and_a_quiet_moment_is_sooner(gated):
    gated.presence.write_text(
        json.dumps({"transcript": str(gated.path), "limits": {"window": 10**6, "trigger": 967_000}})
    )
    gated.builder.user("word " * 40_000)
    gated.builder.reads(1)
    quiet, lines = grow_until_offered(gated, "idle")
    assert quiet == pytest.approx(lines["quiet"], abs=5000) and lines["cold"] <= lines["quiet"] < lines["step"]
    step, lines = grow_until_offered(gated, "step")
    assert quiet < step == pytest.approx(lines["step"], abs=5000) and lines["warm_seconds"] == 300
    assert not gated.statuses()


def test_an_offer_changes_nothing_and_its_figures_are_those_that_land(large):
    before, answer = total(large), large.ask("step", **WARM)
    text = answer["offer"]["text"]
    assert [choice["key"] for choice in answer["offer"]["choices"]] == ["fold", "always", "no"]
    assert before < answer["lines"]["step"] < before * 1.3 and not large.statuses()
    assert large.choose("fold", **WARM)["action"] == "fetch"
    large.land(large.ask(fetched=True))
    assert thousands(r"Fold ([\d.]+)k", text) == pytest.approx(before, abs=500)
    assert thousands(r"→ ([\d.]+)k", text) == pytest.approx(total(large), abs=500)
    assert f"about ${(before - total(large)) * 0.3e-6:.2f} less a call" in text
    assert re.fullmatch(r"Fold, \S+ → ~\S+ tokens\. To take it back: ctxvet undo \w{8}", large.ask("landed")["text"])


def test_without_a_price_the_offer_is_in_tokens(large):
    large.builder.model = "a-local-model"
    large.builder.reads(1)
    assert re.search(r"k tokens less a call, paid back in \d+\.$", large.ask("step", **WARM)["offer"]["text"])


def test_a_declined_offer_returns_when_it_frees_twice_as_much(large):
    text = large.ask("step", **WARM)["offer"]["text"]
    freed = total(large) - thousands(r"→ ([\d.]+)k", text)
    large.choose("no", **WARM)
    size, _ = grow_until_offered(large, "step")
    after = thousands(r"→ ([\d.]+)k", large.ask("step", **WARM)["offer"]["text"])
    assert size - after == pytest.approx(2 * freed, abs=5000)


def test_a_cold_prompt_is_held_once_and_only_for_somebody_who_can_answer(large):
    cold = {"trigger": "early", "cold": True}
    assert large.ask("prompt", **WARM)["action"] == large.ask("prompt", can_ask=False, **cold)["action"] == "say"
    assert large.ask("step", **cold)["action"] == "say"
    large.choose("no", **WARM)
    answer = large.ask("prompt", **cold)
    assert keys(answer) == ["fold", "always", "later"] and answer["dialog"]["seconds"] is None
    assert large.choose("typed", text="and the docs", **cold)["action"] == "say"
    assert large.choose("later", **cold)["action"] == large.ask("prompt", **cold)["action"] == "say"
    assert not large.ask("idle", **WARM)["offer"]
    assert not large.statuses()


def test_a_cold_prompt_is_not_held_for_pennies(large, home):
    (home / "config.toml").write_text('[prices."claude-sonnet-4-6"]\ninput = 0.3\noutput = 1\ncache_read = 0.03\n')
    assert large.ask("prompt", trigger="early", cold=True)["action"] == "say"


@pytest.mark.parametrize(("config", "fields"), [('fold = "never"', {}), ("", {"attended": False})])
def test_nothing_is_folded_early_without_a_yes(large, home, config, fields):
    configure(home, config)
    answer = large.ask("prompt", trigger="early", cold=True, **fields)
    assert (answer["action"], answer["offer"], large.statuses()) == ("say", None, [])
    assert answer["lines"]["cold"] > 10**7


def test_a_standing_approval_folds_at_a_step_and_at_the_trigger_but_not_under_an_answer(large, home, cli_json):
    configure(home, 'fold = "always"')
    answer = large.ask("idle", **WARM)
    assert (answer["action"], answer["offer"]) == ("say", None) and answer["lines"]["quiet"] <= total(large)
    assert large.ask("step", **WARM)["action"] == "fetch"
    large.land(large.ask(fetched=True))
    large.builder.reads(30, lines=200)
    assert large.ask(trigger="manual")["action"] == "ask"
    large.land(large.ask(trigger="auto"))
    log = [(event["strategy"], event["standing"], event["status"]) for event in cli_json("log")]
    assert log == [("fold", True, "delivered, standing approval")] * 2


def test_with_auto_compact_off_a_fold_lands_between_turns(large, home):
    off = WARM | {"can_fetch_in_turn": False}
    assert "lands between turns" in large.ask("step", **off)["offer"]["text"]
    configure(home, 'fold = "always"')
    answer = large.ask("step", **off)
    assert answer["action"] == "say" and answer["lines"]["step"] > 10**7
    assert large.ask("idle", **off)["action"] == "fetch"


def talk(session, replies=40):
    for number in range(replies):
        session.builder.user(f"And {number}?")
        session.builder.reply(filler(200))


def test_where_folds_free_too_little_a_checkpoint_is_proposed_and_never_made_unasked(gated, home):
    configure(home, 'fold = "always"')
    talk(gated)
    offer = gated.ask("idle", **WARM)["offer"]
    assert [choice["key"] for choice in offer["choices"]] == ["checkpoint", "no"]
    assert gated.choose("checkpoint", **WARM)["action"] == "summarize"
    assert gated.ask(trigger="auto")["action"] == "ask" and not gated.statuses()
    gated.choose("no", **WARM)
    talk(gated, 5)
    assert not gated.ask("idle", **WARM)["offer"]
    talk(gated, 25)
    assert gated.ask("idle", **WARM)["offer"]


def test_the_checkpoints_figure_is_that_of_a_real_draft(large):
    (label,) = (one["label"] for one in large.ask(trigger="auto")["dialog"]["choices"] if one["key"] == "checkpoint")
    large.land(large.after_draft("", "approve")[-1])
    assert thousands(r"roughly ([\d.]+)k", label) == pytest.approx(total(large), rel=0.15)


def test_the_fallback_is_a_fold_where_that_frees_enough_and_the_client_can_take_one(large, cli_json):
    assert large.choose("timeout", trigger="manual")["action"] == "native"
    answer = large.choose("timeout")
    assert answer["action"] == "replace" and "as nobody answered" in answer["text"]
    large.land(answer)
    large.builder.tool("Read", filler(8000), file_path="/huge")
    large.builder.reads(1)
    assert large.choose("timeout")["action"] == "native"  # a client ends a task that compacts again and again
    assert [event["unreviewed"] for event in cli_json("log")] == [True] * 3


def test_a_fallback_that_nobody_saw_is_told_once_at_the_next_start(large):
    large.land(large.ask(trigger="auto", attended=False))
    assert large.ask("start", attended=False)["text"] == ""
    assert "as nobody answered" in large.ask("start")["text"] and large.ask("start")["text"] == ""


@pytest.mark.parametrize("back", [lambda session: session.builder.user("Back."), lambda session: session.ask("menu")])
def test_after_an_unanswered_wait_there_is_no_other_until_the_person_is_back(large, back):
    large.land(large.choose("timeout"))
    large.builder.reads(25, lines=200)
    large.land(answer := large.ask(trigger="auto"))
    assert answer["action"] == "replace"
    large.builder.reads(25, lines=200)
    assert large.ask(trigger="manual")["action"] == "ask"
    back(large)
    assert large.ask(trigger="auto")["action"] == "ask"


def test_the_clock_stops_after_any_answer_and_while_the_review_is_open(large):
    assert large.ask(trigger="auto", mode="auto")["dialog"]["seconds"] == 300
    assert holds.pending_request(large.opened).deadline == pytest.approx(time.time() + 300, abs=30)
    assert large.choose("app", mode="auto")["dialog"]["seconds"] is None
    assert large.ask("summary", trigger="auto", mode="auto")["dialog"]["seconds"] is None
    holds.mark_reviewed(large.opened)
    assert large.choose("timeout", mode="auto")["dialog"]["seconds"] == 300 and not large.statuses()


def test_a_waiting_hook_outlasts_its_time_while_the_review_is_open(session, home):
    configure(home, "wait = 1")
    opened = session.opened

    def review():
        wait_until(lambda: holds.pending_request(opened))
        holds.mark_reviewed(opened)
        time.sleep(1.5)
        holds.mailbox_of(opened).put_order(Order(later=True))

    person = threading.Thread(target=review)
    person.start()
    assert session.hook(trigger="auto").get("decision") == "block"
    person.join()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda context, held: [one for one in context if "Never change" not in json.dumps(one) and one != 0], "lacks"),
        (lambda context, held: [*context, *range(held)], "that should have left"),
    ],
)
def test_what_lands_is_compared_with_what_was_approved(large, spoil, said):
    answer = large.choose("fold")
    large.land(answer | {"context": spoil(answer["context"], len(large.messages()))})
    large.builder.reply("On we go.")
    landed = large.ask("landed")
    assert said in landed["text"] and landed["notice"] and "not what you approved" in landed["status"]
    (status,) = large.statuses()
    assert status.startswith("differs") and said in status


def test_the_status_line_shows_what_folds_saved_and_a_subscriptions_use(large, cli, cli_json):
    limits = {"five_hour": {"used_percentage": 23.4}, "seven_day": {"used_percentage": 41}, "other": None}
    large.land(large.choose("fold"))
    for _ in range(60):
        large.builder.reply("Still here.")
    for record in large.builder.records[-60:]:
        record["timestamp"] = "2099-01-01T00:00:00Z"
    large.report()
    (event,) = cli_json("log")
    assert event["saved_usd"] > 0.05
    for fields, ending in (({}, ""), ({"rate_limits": limits}, " at list prices · 5h 23% · week 41%")):
        given = status_input("claude-sonnet-4-6", 200_000, 40_000, 20, transcript_path=str(large.path), **fields)
        assert cli("statusline", stdin=given).stdout.endswith(f"folds saved ~${event['saved_usd']:.2f}{ending}\n")


def test_the_status_lines_soft_line_is_the_gates(gated, cli):
    given = status_input("claude-sonnet-4-6", 200_000, 100_000, 50, transcript_path=str(gated.path))
    assert "100k/200k ok" in cli("statusline", stdin=given).stdout
    gated.presence.write_text(json.dumps({"transcript": str(gated.path), "line": 90_000}))
    assert "100k/200k soft" in cli("statusline", stdin=given).stdout


def test_a_standing_approval_does_not_fold_again_what_was_just_undone(large, home, cli_json):
    configure(home, 'fold = "always"')
    answer = large.ask("step", **WARM)
    assert answer["action"] == "fetch" and answer["lines"]["step"] > total(large)
    large.land(large.ask(fetched=True))
    restored = cli_json("undo", cli_json("log")[0]["event_id"])["path"]
    question = {"version": 2, "event": "prompt", "session": restored, "trigger": "early", "cold": True}
    assert large.send(question)["action"] == "say" and len(cli_json("log")) == 2
