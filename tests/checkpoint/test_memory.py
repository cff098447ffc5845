"""Session memory, and compaction from it."""

from ctxvet.checkpoint.memory import notes_lacking, remember
from tests.support.checkpointing import approved, context_text, drafter_for, work_on, working_session

RULE = "Never touch the vendor folder."


def test_rules_add_up_and_decisions_are_replaced():
    notes = remember("My own note.\n", "## Hard Constraints\n- One.\n\n## Decisions\n- Use SQLite\n")
    notes = remember(
        notes + "Typed at the end.\n", "## Hard Constraints\n- One.\n- Two.\n\n## Decisions\n- Use Redis\n"
    )
    parts = ("My own note.", "Typed at the end.", "One.", "Two.", "Redis", "SQLite")
    assert [notes.count(part) for part in parts] == [1, 1, 1, 1, 1, 0]


def test_only_what_the_context_lacks_is_injected():
    assert notes_lacking("- One.\n\n## Mine\n- Two.\n", "One.") == ["- Two."]


def test_notes_follow_each_checkpoint_once_until_they_are_removed(open_path, tmp_path):
    opened = open_path(working_session(RULE).write(tmp_path))
    opened.notes.edit_memory("", "Staging is at port 7001.\n")
    for number in range(3):
        opened = approved(opened)
        assert context_text(opened).count("port 7001") == 1
        work_on(opened, number)
    opened.notes.edit_memory(opened.notes.memory(), "")
    assert "port 7001" not in context_text(approved(opened))


def test_memory_alone_keeps_notes_words_additions_and_a_long_tail(open_path, tmp_path):
    opened = approved(open_path(working_session(RULE).write(tmp_path)), edit=lambda text: text + "\nADDED\n")
    for number in range(4):
        work_on(opened, number)
    opened.notes.edit_memory("", "Staging is at port 7001.\n")
    drafter = drafter_for(opened)
    draft = drafter.from_memory()
    assert all(part in draft.text for part in (RULE, "port 7001", "ADDED", "step0.py"))
    assert sum(entry.tokens for entry in drafter.review(draft).result.entries if entry.item.recorded) >= 10_000
    assert context_text(approved(opened, draft)).count("port 7001") == 1


def test_pins_are_set_and_retired_from_the_shell(cli, tmp_path):
    path = working_session().write(tmp_path)
    listed = cli("memory", path, "--pin", "The budget is 40 ms.").stdout
    assert "The budget is 40 ms." in cli("draft", path).stdout
    assert "No notes" in cli("memory", path, "--retire", listed.split()[1].rstrip(":")).stdout
    assert "no such pin" in cli("memory", path, "--retire", "x", code=1).stderr
