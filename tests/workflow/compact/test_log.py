"""What the log says of a fold: who approved it, and what it has saved."""

from datetime import UTC, datetime

import pytest

from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.errors import CtxvetError
from ctxvet.workflow.compact.approve import Consent, approve_plan
from ctxvet.workflow.compact.propose import preview
from tests.support.builder import Builder
from tests.support.checkpointing import append, continuing


@pytest.fixture
def opened(projects, open_path):
    session = Builder()
    session.user("Port the importer.")
    session.reads(40, lines=300)
    return open_path(session.write(projects))


@pytest.mark.parametrize("consent", Consent)
def test_a_fold_is_logged_with_its_consent_and_can_be_undone(consent, opened, cli_json):
    approve_plan(opened, preview(opened, opened.snapshot).plan, consent)
    (logged,) = cli_json("log")
    assert (logged["strategy"], logged["verified"]) == ("fold", True)
    assert (logged["standing"], logged["unreviewed"]) == (consent is Consent.STANDING, consent is Consent.UNANSWERED)
    assert cli_json("undo")["path"] == str(opened.path)


@pytest.mark.parametrize("consent", [Consent.STANDING, Consent.UNANSWERED])
def test_nothing_but_a_fold_is_made_without_the_person(consent, opened, cli_json):
    with pytest.raises(CtxvetError, match="only a fold"):
        approve_plan(opened, preview(opened, opened.snapshot, Selector(clear.LAST, 1)).plan, consent)
    assert cli_json("log") == []


def test_a_fold_saves_a_cache_read_of_what_it_freed_on_each_later_call(opened, cli, cli_json):
    outcome = approve_plan(opened, preview(opened, opened.snapshot).plan)
    assert cli_json("log")[0]["saved_usd"] is None
    saved = []
    for number in (1, 2):
        more = continuing(outcome.path, number)
        more.clock, more.size = datetime.now(UTC), outcome.event.after_tokens
        for _ in range(20):
            more.reply("Still here.")
        append(outcome.path, more)
        saved.append(cli_json("log")[0]["saved_usd"])
    freed = outcome.event.before_tokens - outcome.event.after_tokens
    assert saved[1] - saved[0] == pytest.approx(20 * freed * 0.3e-6)
    assert f"~${saved[1]:.2f}" in cli("log").stdout
