"""The lines that fill a checkpoint's room."""

import pytest

from ctxvet.checkpoint import document as doc
from tests.support.builder import filler
from tests.support.checkpointing import approved, context_text, drafter_for, work_on, working_session

SIGNATURE, OLD, NEW = (
    "def apply_discount_rules(cart_lines):",
    "    return round(gross_total, 1)",
    "    return exact_total",
)
KEY = "sk-ant-api03-" + "x7Qp" * 12


@pytest.fixture
def opened(open_path, tmp_path):
    session = working_session()
    session.reads(20, lines=300)
    lines = [SIGNATURE, f"    discount_key = fetch_key('{KEY}')", OLD, *filler(900).split("\n")]
    path = f"{session.cwd}/cart.py"
    session.tool("Read", "\n".join(f"{n:6}→{line}" for n, line in enumerate(lines, 1)), file_path=path)
    session.tool("Edit", "ok", say="`apply_discount_rules` is wrong.", file_path=path, old_string=OLD, new_string=NEW)
    session.reads(6, lines=300)
    return open_path(session.write(tmp_path))


def excerpts_of(opened):
    return doc.parse(drafter_for(opened).local().text).get(doc.EXCERPTS, [])


def test_the_code_being_worked_on_is_there_as_it_is_now_with_its_source(opened):
    (entry,) = [entry for entry in excerpts_of(opened) if entry.startswith("- From `cart.py`")]
    assert [part in entry for part in (SIGNATURE, NEW, OLD, KEY, "→")] == [True, True, False, False, False]


def test_the_room_is_kept_round_after_round(opened):
    for number in range(3):
        opened = approved(opened)
        assert len(context_text(opened)) < 4.4 * opened.workspace.settings.checkpoint.room_tokens
        work_on(opened, number)


def test_cutting_lines_from_an_excerpt_does_not_make_it_the_persons(opened):
    after = approved(opened, edit=lambda text: text.replace(f"{SIGNATURE}\n", ""))
    assert drafter_for(after).evidence.added == {}


def test_with_no_room_files_are_restored_instead(opened, open_path, home):
    (home / "config.toml").write_text("[checkpoint]\nroom_tokens = 0\n")
    draft = drafter_for(open_path(opened.path)).local()
    assert (doc.EXCERPTS in doc.parse(draft.text), len(draft.header.restore)) == (False, 5)
