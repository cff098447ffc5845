"""The memory, and the list of past compactions."""

from msgspec.structs import replace

from ctxvet.sample_sessions import FOLDER
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.drafting import Drafter
from tests.support.driving import RULE, driving


def approve(opened):
    return approve_draft(opened, Drafter(opened, opened.refresh()).local())


async def test_memory_is_edited_and_a_pin_retired(source, open_path):
    opened = open_path(source)
    opened.notes.pin({"first": "A pinned prompt."})
    async with driving(opened) as app:
        await app.press("M", until="◆ A pinned prompt.")
        opened.notes.pin({"second": "Pinned from the shell."})
        await app.press("e")
        await app.type("Deploys need a ticket.")
        await app.press("escape", "x", "y", until="◆ Pinned from the shell.")
    assert opened.notes.memory().strip() == "Deploys need a ticket."
    assert opened.notes.pins() == {"second": "Pinned from the shell."}


async def test_rules_that_an_approval_adds_survive_typing_and_appear(source, open_path):
    async with driving(opened := open_path(source)) as app:
        await app.press("M", "e")
        await app.type("Mine")
        await app.settle()
        approve(open_path(source))
        await app.type(" too.")
        await app.until(RULE)
        await app.settle()
    assert "Mine too." in opened.notes.memory() and RULE in opened.notes.memory()


async def test_the_history_marks_what_nobody_reviewed_and_shows_its_text(source, open_path):
    opened = open_path(source)
    event = approve(opened).event
    opened.workspace.events.record(replace(event, event_id="fa11bac00000", unreviewed=True))
    async with driving(opened, (60, 30)) as app:
        await app.press("h", until="1 unreviewed")
        assert app.text.count("UNREVIEWED") == 1
        await app.press("down", "enter", until=RULE)


async def test_the_audit_shows_losses_first_and_folds_what_was_kept(open_path):
    async with driving(open_path(FOLDER / "ratelimit.jsonl"), (80, 24)) as app:
        await app.press("A", until="Never rate-limit")
        assert "✓ verbatim" not in app.text
        await app.press("end", "up", "enter", until="Do not add any new dependencies.")
        await app.press("escape", "home", "z", until="Primary Request and Intent")


async def test_the_audit_finds_a_source_in_the_file_that_a_checkpoint_came_from(source, open_path):
    async with driving(open_path(approve(open_path(source)).path)) as app:
        await app.press("h", until=" verbatim ›")
        await app.press("end", "up", "enter")
        await app.until(f"Tidy the parser. {RULE}")
