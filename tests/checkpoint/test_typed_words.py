"""A draft holds all that the person said, nothing else in their name, and no claim without evidence."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.cases import CASES, case

COUNT = "Count the pears in every crate."


@pytest.fixture
def reverted_thread(home):
    """The id of a Codex thread whose live rollout builds on an earlier one."""
    shutil.copytree(CASES / "codex-history-base", home / ".codex/sessions/2026/11/03")
    return "fa619774-8d11-4e37-8172-8a07bbab27f6"


@pytest.fixture
def draft(cli):
    return lambda session: cli("draft", session, "--keep-rounds", 0).stdout


@pytest.fixture
def approve(cli):
    return lambda text: Path(json.loads(cli("approve", "-", "--json", stdin=text).stdout)["path"])


def messages(draft):
    return re.findall(r"^```user\n(.*?)\n```$", draft, re.DOTALL | re.MULTILINE)


def rules(draft):
    section = draft.partition("\n## Hard Constraints\n")[2].partition("\n## ")[0]
    return re.findall(r"^- (.*)", section, re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "typed", "ruled"),
    [
        ("queue", [COUNT, "Count the cellar as well.", "Then weigh the plums."], []),
        ("peer", [COUNT, "Now total them."], []),
        ("tool-loaded", [COUNT], []),
        ("codex-goal", ["Count every crate. Never bin plums."], ["Never bin plums."]),
        ("codex-wrapper", ["Make the pear button green."], []),
        ("codex-machine", [], []),
    ],
)
def test_a_draft_and_the_one_after_it_hold_exactly_what_was_typed(name, typed, ruled, draft, approve):
    first = draft(case(name))
    second = draft(approve(first))
    assert (messages(first), rules(first)) == (typed, ruled)
    assert (messages(second), rules(second)) == (typed, ruled)


@pytest.mark.parametrize(("name", "latest"), [("queue", "Then weigh the plums."), ("tool-loaded", COUNT)])
def test_the_latest_request_is_the_persons(name, latest, draft):
    assert draft(case(name)).partition("\n\n## Current Goal\n")[2].partition("\n\n")[0].endswith(f": {latest}")


def test_a_thread_that_codex_started_has_no_request(draft):
    assert "First request" not in draft(case("codex-machine"))


def test_an_answer_to_a_question_gives_a_rule(draft):
    assert "Never round down." in rules(draft(case("codex-answers")))


def test_a_subagents_report_is_kept(draft):
    assert "The scale reads 40 grams high." in draft(case("codex-agent-message"))


def test_a_reverted_thread_has_the_words_of_its_whole_chain(reverted_thread, draft):
    assert messages(draft(reverted_thread)) == [f"{COUNT} Never bin plums.", "Now the second shelf."]


def test_a_line_separator_is_sent_as_it_was_typed(draft, approve):
    text = draft(approve(draft(case("separator"))))
    assert "\u2028" in messages(text)[0]
    assert "\ufffd" not in text


@pytest.mark.parametrize("name", ["tests-not-found", "tests-background", "tests-second-line"])
def test_no_test_run_is_said_to_have_passed(name, draft):
    text = draft(case(name))
    assert "## Tool State" in text
    assert re.search(r"^- Last test command( \([^)]*\))?: `", text, re.MULTILINE) and "exit code 0" not in text


def test_a_failing_run_on_a_commands_second_line_is_not_cleared(cli_json):
    results = cli_json("micro", case("tests-second-line"), "--keep", 0)["results"]
    assert [result["cleared"] for result in results].count(False) == 1
