"""Old history is skimmed for the person's words, edits and commits, and none of them may be missed."""

import pytest

from ctxvet.checkpoint.gathering import is_lasting
from ctxvet.workflow.lineage import predecessors
from tests.support.builder import Builder
from tests.support.checkpointing import drafter_for
from tests.support.histories import History

REJECTED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def words_in(opened, **options):
    contexts = predecessors(opened, opened.snapshot.session, **options)
    return [item for _, session in contexts for item in session.items if is_lasting(item)]


@pytest.mark.parametrize("seed", range(12))
def test_skimming_finds_the_same_words_as_reading(seed, tmp_path, open_path):
    session = History(seed, steps=80)
    session.summarise()
    opened = open_path(session.write(tmp_path))
    assert words_in(opened, in_full=0) == words_in(opened) != []


@pytest.mark.corpus
def test_skimming_finds_the_same_words_in_real_sessions(corpus, open_path):
    for opened in map(open_path, corpus.rglob("*.jsonl")):
        assert words_in(opened, in_full=0) == words_in(opened), opened.path


def test_a_draft_keeps_words_from_any_depth_and_little_else(tmp_path, open_path, cli):
    session = Builder()
    session.user("Never touch the schema.")
    session.tool("Bash", REJECTED + "Do not force-push.", failed=True, command="git push -f")
    session.tool("AskUserQuestion", 'User has answered your questions: "Which?"="Always use tabs."')
    session.tool("Write", "ok", file_path="first.py", content="x")
    session.tool("Write", "Exit code 1", failed=True, file_path="never.py", content="x")
    session.tool("Bash", "[main 1a2b3c4] Add the first", command="git commit -m 'Add the first'")
    session.tool("Agent", "Async agent launched successfully.", description="Review")
    for _ in range(12):
        session.reads(150, lines=1)
        session.compact("The work so far.")
    session.tool("Agent", "Async agent launched successfully.", description="Review")
    session.reads(3)
    opened = open_path(session.write(tmp_path))
    draft = cli("draft", opened.path).stdout
    assert all(rule in draft for rule in ("Never touch the schema.", "Do not force-push.", "Always use tabs."))
    assert "## Code State\n- Changed `first.py`\n- Commit [main 1a2b3c4] Add the first\n" in draft
    assert "Async agent" not in draft
    assert len(drafter_for(opened).lineage.items) < len(session.records) / 2


def test_a_context_with_nothing_in_it_does_not_hide_those_before(tmp_path, cli):
    session = Builder()
    session.user("Never touch the schema.")
    session.reads(2)
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=session.leaf)
    session.compact("The work so far.")
    session.reads(3)
    assert "Never touch the schema." in cli("draft", session.write(tmp_path)).stdout


def test_a_damaged_kept_copy_is_named_and_not_passed_over(home, projects, cli, cli_json):
    session = Builder()
    session.user("Never bin plums.")
    session.reads(2)
    session.compact("Two files were read.")
    session.reads(9)
    source = session.write(projects)
    result = cli_json("micro", source, "--approve")["path"]
    source.unlink()
    (segment,) = (home / "data").rglob("*.zst")
    segment.write_bytes(b"damaged")
    assert f"{segment}: this part of a kept session is damaged" in cli("draft", result, code=1).stderr
    segment.unlink()
    assert "Two files were read." in cli("draft", result).stdout


def test_a_long_sessions_old_words_come_from_the_index_as_from_the_file(tmp_path, open_path, monkeypatch):
    monkeypatch.setattr("ctxvet.workflow.index.growth.LONG_BYTES", 0)
    session = History(3, steps=80)
    for _ in range(2):
        session.summarise()
        path = session.write(tmp_path)
        first, again = (words_in(open_path(path), in_full=0) for _ in range(2))
        assert first == again == words_in(open_path(path)) != []
