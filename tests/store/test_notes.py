"""Any number of writers lose no update."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxvet.checkpoint.memory import merge
from ctxvet.store.notes import Notes

CHECKPOINT = "## Hard Constraints\n- Never guess.\n"
PINNER = """
import sys
from pathlib import Path
from ctxvet.store.notes import Notes
for number in range(10):
    Notes(Path(sys.argv[1]), "a").pin({f"{sys.argv[2]}-{number}": "text"})
"""


def test_processes_and_threads_lose_no_pin(tmp_path):
    pinners = [subprocess.Popen([sys.executable, "-c", PINNER, tmp_path, str(name)]) for name in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Notes(tmp_path, "a").pin({str(number): "text"}), range(20)))
    assert [pinner.wait() for pinner in pinners] == [0] * 4
    assert len(Notes(tmp_path, "a").pins()) == 60


def test_an_editor_keeps_what_an_approval_added_meanwhile(tmp_path):
    notes = Notes(tmp_path, "a")
    seen = notes.edit_memory("", "Port 7001\n")
    notes.land("event", CHECKPOINT, ())
    for typed in ("Port 7001!\n", "Port 7001!!\n"):  # it does not even reload
        saved, seen = notes.edit_memory(seen, typed), typed
    assert saved.count("Port 7001") == saved.count("Port 7001!!") == saved.count("Never guess.") == 1


def test_taking_back_keeps_later_edits_and_the_approval_cannot_land_again(tmp_path):
    notes = Notes(tmp_path, "a")
    notes.land("event", CHECKPOINT, ())
    notes.update(lambda content: replace(content, memory=content.memory + "- Mine.\n"))
    notes.take_back("event")
    notes.land("event", CHECKPOINT, ())
    assert "Never guess." not in notes.memory()
    assert "- Mine." in notes.memory()


@pytest.mark.parametrize("order", [("first", "second"), ("second", "first")])
def test_a_rule_of_two_approvals_stays_until_both_are_undone(tmp_path, order):
    notes = Notes(tmp_path, "lineage")
    for event in ("first", "second"):
        notes.land(event, CHECKPOINT.replace("Never guess.", f"Never guess.\n- Keep the {event}."), ())
    notes.take_back(order[0])
    assert "Never guess." in notes.memory()
    assert f"Keep the {order[0]}." not in notes.memory()
    assert f"Keep the {order[1]}." in notes.memory()
    notes.take_back(order[1])
    assert "Never guess." not in notes.memory()
    assert "Keep the" not in notes.memory()


@given(st.data())
def test_a_merge_holds_what_either_side_added_and_nothing_that_either_removed(data):
    base = [f"line {number}" for number in range(data.draw(st.integers(1, 8)))]

    def edited(side):
        lines = [line for line in base if data.draw(st.booleans())]
        for number in range(data.draw(st.integers(0, 3))):
            lines.insert(data.draw(st.integers(0, len(lines))), f"{side} {number}")
        return lines

    ours, theirs = edited("ours"), edited("theirs")
    merged = merge(*("\n".join(lines) for lines in (base, ours, theirs))).split("\n")
    wanted = (set(ours) & set(theirs)) | (set(ours + theirs) - set(base))
    assert sorted(filter(None, merged)) == sorted(wanted)
