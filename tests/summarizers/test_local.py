"""Where a local draft says that the work stands, and drafts that build on a model's summary."""

import pytest

from ctxvet.checkpoint import document as doc
from ctxvet.workflow.compact.carrying import carried_text
from tests.support.checkpointing import drafter_for, working_session

RULE = "Never touch the vendor folder."
NATIVE = """The client's frame.

Summary:
1. Primary Request and Intent:
   - NATIVE-GOAL

4. Errors and fixes:
   - NATIVE-DEAD-END in src/ghost.py

6. All user messages:
   - "Never touch the vendor folder."

9. Optional Next Step:
   - NATIVE-NEXT
"""


@pytest.fixture
def sections(open_path, tmp_path):
    def of(session):
        text = drafter_for(open_path(session.write(tmp_path))).local().text
        return {heading: "\n".join(entries) for heading, entries in doc.parse(text).items() if heading}

    return of


def test_a_bare_answer_comes_with_its_question_and_the_stated_plan(sections):
    session = working_session()
    session.reply("We could (1) round each line, or (2) round once at the end. Which do you want?")
    session.user("2")
    session.tool("Edit", "ok", say="Now I'll move the rounding into `total`.", file_path="cart.py", new_string="x")
    found = sections(session)
    assert "Latest request: 2\n  - In answer to the agent's: We could (1)" in found[doc.GOAL]
    assert "move the rounding into `total`" in found[doc.NEXT].partition("\n")[0]
    assert "Nothing has run since those to `cart.py`" in found[doc.NEXT]
    assert all(found.values())  # no empty section


def test_a_question_in_mid_turn_does_not_hide_the_task(sections):
    session = working_session()
    session.user("Port the importer to the new parser.")
    session.reads(1)
    session.user("is that file generated?")
    session.reads(1)
    assert "during the work on: Port the importer" in sections(session)[doc.GOAL]


def test_a_finished_turn_has_a_next_step_only_if_one_was_stated(sections):
    session = working_session()
    assert doc.NEXT not in sections(session)
    session.reply("The header is sent. Next I'll add it to the error pages.")
    assert "add it to the error pages" in sections(session)[doc.NEXT]


def test_a_later_finding_replaces_the_one_that_it_disproves(sections):
    session = working_session()
    session.tool("Read", "x", say="The root cause is a stale entry in `price_cache`, which is never cleared.")
    session.tool("Bash", "E   assert 3 == 4\n1 failed", failed=True, command="pytest -k total")
    session.tool("Read", "x", say="Clearing `price_cache` didn't help: the total is wrong on a cold start too.")
    session.tool("Read", "x", say="The real problem is that `round_line` rounds before the discount is applied.")
    session.tool("Bash", "1 passed", command="pytest -k total")
    for step in range(5):
        session.tool("Read", "x", say=f"Let me check part {step}.")
    found = sections(session)
    assert ("`round_line` rounds" in found[doc.FACTS], "price_cache" in found[doc.FACTS]) == (True, False)
    assert "Correction: Clearing `price_cache` didn't help" in found[doc.DECISIONS]
    assert "Tried Bash `pytest -k total`, which failed: `E assert 3 == 4" in found[doc.DECISIONS]


def test_what_the_person_objected_to_is_no_fact(sections):
    session = working_session()
    session.reply("The root cause is that the two workers share one lock file, so each blocks the other.")
    session.user("there is only one worker here")
    session.reply("You're right. " + "I will look at the scheduler then, and at how it takes its lock. " * 3)
    found = sections(session)
    assert "objected: there is only one worker here\n  - The agent had said: The root cause" in found[doc.DECISIONS]
    assert "two workers" not in found.get(doc.FACTS, "")


def test_only_an_edit_to_its_file_makes_a_fact_stale(sections):
    session = working_session()
    for name in ("cart", "tax", "ship"):
        session.user(f"Look at {name}.")
        session.reply(f"In `{name}.py` the amount is rounded twice, once for each line and once for the sum. " * 3)
    session.user("Fix the first.")
    session.tool("Edit", "ok", file_path="cart.py", new_string="x")
    marks = {line[2:9]: line for line in sections(session)[doc.FACTS].split("\n") if ".py" in line}
    assert ("cart.py" in marks["[stale]"], "tax.py" in marks["[curren"]) == (True, True)


def test_a_native_summary_is_joined_with_what_code_carries_and_checked(cli, cli_json, tmp_path):
    session = working_session(f"Fix the cart. {RULE}")
    assert "no readable summary" in cli("draft", session.write(tmp_path), "--summarizer", "native", code=1).stderr
    session.tool("Edit", "ok", file_path="cart.py", new_string="x")
    session.compact(NATIVE)
    facts = cli_json("draft", session.write(tmp_path), "--summarizer", "native")
    wanted = ("- NATIVE-GOAL", "- NATIVE-DEAD-END", "- NATIVE-NEXT", f"\n- {RULE}", "Changed `cart.py`")
    assert [facts["draft"].count(part) for part in (*wanted, "frame", "Retold")] == [1] * 5 + [0, 0]
    assert (facts["missing"], facts["unsupported"]) == ([], [{"topic": "path", "text": "src/ghost.py"}])
    session.tool("Edit", "ok", say="Now I'll fix the tax.", file_path="tax.py", new_string="x")
    later = cli("draft", session.write(tmp_path), "--summarizer", "native").stdout
    assert ("[stale] NATIVE-NEXT" in later, "fix the tax" in later) == (True, True)


def test_what_goes_with_a_clients_own_summary_keeps_rules_first(open_path, tmp_path):
    drafter = drafter_for(open_path(working_session(f"Fix the cart. {RULE}", "Go on. " * 100).write(tmp_path)))
    short = carried_text(drafter, 300)
    assert (len(short) <= 300, f"- {RULE}" in short, "Go on." in short) == (True, True, False)
    assert "Go on. " * 99 in carried_text(drafter)
