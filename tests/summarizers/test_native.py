"""Drafts that build on a model's summary."""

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
    session.reads(9)
    later = cli("draft", session.write(tmp_path), "--summarizer", "native").stdout
    assert ("before any later work" in later, "fix the tax" in later) == (True, True)


def test_what_goes_with_a_clients_own_summary_keeps_rules_first(open_path, tmp_path):
    drafter = drafter_for(open_path(working_session(f"Fix the cart. {RULE}", "Go on. " * 100).write(tmp_path)))
    short = carried_text(drafter, 450)
    assert (len(short) <= 450, f"- {RULE}" in short, "Go on." in short) == (True, True, False)
    assert "Go on. " * 99 in carried_text(drafter)
