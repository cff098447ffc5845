"""For every agent, what ctxvet keeps outlives the client's own copy, and can be removed."""

import pytest

from ctxvet.workflow.sessions.kept import keep_history
from tests.contract.story import NEEDLE, go_on
from tests.support.checkpointing import context_text


@pytest.fixture
def source(script, home):
    if install := getattr(script, "install_importer", None):
        install(home / "bin")
    return go_on(script).save()


def test_undo_after_the_original_is_gone(script, source, open_path, cli_json):
    original = context_text(open_path(source))
    cli_json("micro", source, "--keep", 0, "--approve")
    script.delete()
    outcome = cli_json("undo")
    back = open_path(outcome["path"])
    assert context_text(back) == original
    assert back.is_own
    assert outcome["session_id"] in outcome["resume_command"]


def test_what_is_stored_for_a_deleted_session_can_be_removed(script, source, cli, cli_json):
    result = cli_json("micro", source, "--keep", 0, "--approve")["path"]
    script.delete()
    assert "history" in {file["kind"] for file in cli_json("stored", result)["files"]}
    cli("stored", script.id, "--remove")
    assert [stored["lineage"] for stored in cli_json("stored")] == ["shared"]


def test_a_search_reaches_the_copy_of_a_deleted_session(script, source, open_path, cli, cli_json):
    keep_history(open_path(source))
    script.delete()
    for named in ((), (script.id,)):
        (hit,) = cli_json("search", NEEDLE, *named)["hits"]
        assert (hit["session"], hit["path"]) == (script.id, source)
        assert "fee_19" in cli("show", hit["ref"]).stdout
    assert "in a deleted session" in cli("search", "tax2_119").stdout
