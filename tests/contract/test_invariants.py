"""What is sent is what was shown, and all that was typed is sent or named: for every agent, by way of a new session."""

import json

import pytest

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.draft import Draft, parse_draft
from tests.support import invariants
from tests.support.builder import filler

SEEDS = pytest.mark.parametrize("seed", range(5))


@pytest.fixture(autouse=True)
def _writes_without_a_client(new_script, home):
    if install := getattr(new_script(), "install_importer", None):
        install(home / "bin")


@pytest.fixture
def text_of(open_path):
    def read(name):
        opened = open_path(name)
        return "\n".join(opened.body(item).text for item in opened.snapshot.session.items if item.recorded)

    return read


@SEEDS
def test_an_approved_checkpoint_sends_what_it_showed(seed, new_script, cli, open_path, text_of):
    other = new_script(2)
    other.prompt("Never touch the other task.")
    other.say("I will not.")
    cli("memory", other.save(), "--pin", "A pin of the other task.")
    typed = invariants.tell_at_random(script := new_script(), seed)
    session = script.save()
    for round in range(2):
        notes = open_path(session).notes
        notes.pin({f"early{round}": f"Pin {round}, set before drafting."})
        notes.edit_memory(notes.memory(), f"{notes.memory()}\n## Mine\nNote {round}, written before drafting.\n")
        draft = parse_draft(cli("draft", session, *(["--keep-rounds", 0] if seed % 2 else [])).stdout)
        assert f"Pin {round}, set" in draft.text and f"Note {round}, written" in draft.text
        notes.pin({f"late{round}": f"Pin {round}, which came after drafting."})
        notes.edit_memory(notes.memory(), f"{notes.memory()}\nNote {round}, which came after drafting.\n")
        shown = Draft(draft.header, invariants.edited_at_random(draft.text, seed))
        review = cli("approve", "-", "--check", "--json", stdin=shown.render(), code=1).stdout
        assert f"Pin {round}, which came" in review
        left_out = [one["what"] for one in json.loads(review)["left_out"]]
        before = text_of(session)
        session = json.loads(cli("approve", "-", "--allow-missing", "--json", stdin=shown.render()).stdout)["path"]
        sent = text_of(session)
        invariants.assert_sent_as_shown(shown.text, before, sent)
        invariants.assert_typed_is_sent_or_named(typed, sent, left_out)
        assert "other task" not in sent
        typed = [message for message in typed if f"```user\n{message}\n" in sent]


@SEEDS
@pytest.mark.parametrize("way", [["--deep"], ["--keep", 0]])
def test_a_fold_or_a_clear_sends_all_that_was_typed(seed, way, new_script, cli_json, text_of):
    typed = invariants.tell_at_random(script := new_script(), seed, compacts=False)
    result = cli_json("micro", script.save(), "--approve", *way)["path"]
    invariants.assert_typed_is_sent_or_named(typed, text_of(result), [])


def test_a_message_that_is_typed_again_after_a_summary_is_the_latest(script, cli):
    for prompt in ("go on", "Now the tax."):
        script.prompt(prompt)
        script.say("Done.")
    script.compact("Much was done.")
    script.prompt("go on")
    script.say("Done.")
    sections = doc.parse(cli("draft", script.save(), "--keep-rounds", 0).stdout)
    assert sections[doc.GOAL][1:] == ["- Later request: Now the tax.", "- Latest request: go on"]
    said = [entry.split("\n")[-2] if "\n" in entry else entry for entry in sections[doc.RECENT][-6:]]
    assert said[::2] == [f"- The user wrote: {text}" for text in ("go on", "Now the tax.", "go on")]
    assert said[1::2] == ["Done."] * 3


def test_an_edit_and_a_commit_that_a_fold_took_are_in_the_next_checkpoint(script, cli, cli_json, text_of):
    script.run("git commit -am Round", "[main 1a2b3c4] Round")
    for number in range(30):
        script.read(f"/home/dev/app/more{number}.py", filler(150, f"more{number}"))
    script.say("All is read.")
    folded = cli_json("micro", script.save(), "--deep", "--approve")["path"]
    assert "1a2b3c4" not in text_of(folded)
    assert doc.parse(cli("draft", folded).stdout)[doc.CODE] == ["- Changed `cart.py`", "- Commit [main 1a2b3c4] Round"]
