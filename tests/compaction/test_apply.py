"""The invariants of `apply`, over generated sessions and plans, in memory and through the written file."""

import os
import random

import pytest
from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.cut import StaleCutError, cuts, last_before, range_of_rounds
from ctxvet.compaction.lasting import in_force
from ctxvet.compaction.plan import Checkpoint, Fate
from ctxvet.errors import CtxvetError
from ctxvet.session import marks
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.compact.propose import base_plan, set_pinned
from tests.support.builder import Builder
from tests.support.histories import History, blocks_in, check_sums, records_in

SEEDS = range(int(os.environ.get("CTXVET_TEST_SEEDS", 40)))


def random_plan(rng, opened):
    entries = opened.snapshot.entries
    items = [entry.item for entry in entries if entry.item.recorded]
    for item in rng.sample(items, min(len(items), rng.choice([0, 2]))):
        if item.kind not in (Kind.THINKING, Kind.PREFIX):
            set_pinned(opened, [item], True)
    chance = rng.choice([0.1, 0.5])
    plan = base_plan(opened, {item.id: rng.choice(list(Fate)) for item in items if rng.random() < chance})
    if (options := cuts(entries)) and rng.random() < 0.6:
        first, last = "", last_before(entries, cut := rng.choice(options))
        if rng.random() < 0.4 and (rounds := entries[cut - 1].round):
            first, last = range_of_rounds(entries, rng.randint(1, rounds), rounds)
        extras = (f"{marks.MEMORY} Notes\nUse tabs.",) * rng.randint(0, 1)
        plan = replace(plan, checkpoint=Checkpoint("## Current Goal\nFinish.", last, first, extras))
    return plan


@pytest.fixture(params=SEEDS)
def case(request, projects, open_path):
    """A plan, and the session after more has arrived."""
    rng, history = random.Random(request.param), History(request.param, steps=18)
    opened = open_path(history.write(projects))
    plan, drafted = random_plan(rng, opened), opened.snapshot
    for _ in range(rng.choice([0, 2])):
        rng.choice([history.use_tool, history.use_parallel, history.answer])()
    history.write(projects)
    return opened, plan, drafted, opened.refresh()


def ids_of(entries, kind):
    return [entry.item.tool_use_id for entry in entries if entry.item.kind is kind]


def test_invariants(case):
    _, plan, drafted, snapshot = case
    before, result = snapshot.entries, apply(snapshot.entries, plan, snapshot.family)
    after, removed = result.entries, {entry.item.id for entry in result.removed}
    kept = {entry.item.id: entry for entry in after}
    assert result.before == snapshot.ledger.total
    assert result.after == sum(entry.tokens for entry in after)
    assert len(kept) == len(after)

    # Calls stay paired, and the order stays.
    answered = set(ids_of(before, Kind.TOOL_RESULT))
    assert set(ids_of(after, Kind.TOOL_RESULT)) == set(ids_of(after, Kind.TOOL_USE)) & answered
    assert [e.item.id for e in before if e.item.id in kept] == [
        e.item.id for e in after if e.item.id in {old.item.id for old in before}
    ]

    # Cuts fall between rounds, but for what is still in force.
    lasting = in_force(snapshot.session.items)
    in_rounds = [e for e in before if e.item.kind in (Kind.ASSISTANT, Kind.TOOL_USE, Kind.TOOL_RESULT)]
    in_rounds = [entry for entry in in_rounds if entry.item.id not in lasting]
    assert not {e.round for e in in_rounds if e.item.id in removed} & {e.round for e in in_rounds if e.item.id in kept}

    # Pinned text stays verbatim.
    for id, text in plan.pins.items():
        assert (id in kept and id not in result.texts) or any(text in new for new in result.texts.values())

    # No thinking remains after the first edit.
    edited = next((index for index, entry in enumerate(after) if entry.item.id in result.texts), len(after))
    assert all(entry.item.kind is not Kind.THINKING for entry in after[edited:])

    # Nothing that arrived after drafting is lost.
    known = {entry.item.id for entry in drafted.entries}
    for item in snapshot.session.items:
        if item.id not in known and item.kind is not Kind.THINKING:
            assert kept[item.id].item == item


def test_invariants_of_the_written_file(case, open_path):
    opened, plan, _, snapshot = case
    source, result = opened.path.read_bytes(), apply(snapshot.entries, plan, snapshot.family)
    if not result.changed:
        with pytest.raises(CtxvetError, match="nothing would be cleared"):
            approve_plan(opened, plan)
        return
    path = approve_plan(opened, plan).path
    written = open_path(path)
    assert opened.path.read_bytes() == source
    assert not written.snapshot.session.problems
    assert not written.snapshot.session.calls  # no stale usage
    check_sums(written.snapshot.ledger)
    assert written.snapshot.ledger.total == result.after

    def messages(entries):
        return [
            entry
            for entry in entries
            if entry.item.kind is not Kind.PREFIX and (entry.item.recorded or entry.item.id in result.texts)
        ]

    for planned, found in zip(messages(result.entries), messages(written.snapshot.entries), strict=True):
        assert (found.tokens, found.item.tool_use_id) == (planned.tokens, planned.item.tool_use_id)
        if planned.item.id in result.texts:
            assert result.texts[planned.item.id] in written.body(found.item).text.replace('\\"', '"')
            assert found.item.cleared == planned.item.cleared
        else:
            assert written.body(found.item) == opened.body(planned.item)

    originals = {record.get("uuid"): record for record in records_in(opened.path)}
    chain = [record for record in records_in(path) if "uuid" in record]
    assert [record["parentUuid"] for record in chain] == [None, *(record["uuid"] for record in chain[:-1])]
    for record in chain:
        assert record.get("futureField") == originals.get(record["uuid"], {}).get("futureField")
        assert record.get("message", {}).get("content", True)
    sent = [record["message"] for record in chain if "message" in record]
    assert sent[0]["role"] == "user"
    assert len(blocks_in(sent, "thinking")) == sum(e.item.kind is Kind.THINKING for e in result.entries)


def test_a_cut_never_covers_an_open_call(tmp_path, open_path):
    session = Builder()
    session.user("Go.")
    session.reads(2)
    session.reply(session.call("Bash", command="make"))
    opened = open_path(session.write(tmp_path))
    entries = opened.snapshot.entries
    assert len(entries) not in cuts(entries)
    plan = replace(base_plan(opened), checkpoint=Checkpoint("Done.", entries[-1].item.id))
    assert apply(entries, plan, opened.snapshot.family).entries[-1] == entries[-1]


def test_a_cut_whose_messages_are_gone_is_refused(tmp_path, open_path):
    opened = open_path(History(1).write(tmp_path))
    plan = replace(base_plan(opened), checkpoint=Checkpoint("Done.", "gone:0"))
    with pytest.raises(StaleCutError):
        apply(opened.snapshot.entries, plan, opened.snapshot.family)


def test_a_checkpoint_is_followed_by_what_is_still_in_force(tmp_path, open_path):
    session = Builder()
    session.user("Go.")
    for job in ("ended", "running"):
        session.tool("Bash", f"Command running in background with ID: {job}.", command="serve", run_in_background=True)
    session.add("attachment", attachment={"type": "nested_memory", "path": "/app/CLAUDE.md", "content": "Use tabs."})
    notice = "<task-notification>\n<task-id>ended</task-id>\n<status>completed</status>\n</task-notification>"
    session.user(notice, origin={"kind": "task-notification"})
    session.reads(2)
    opened = open_path(session.write(tmp_path))
    plan = replace(base_plan(opened), checkpoint=Checkpoint("Done.", opened.snapshot.entries[-1].item.id))
    written = open_path(approve_plan(opened, plan).path)
    items = written.snapshot.session.items
    assert [item.kind for item in items] == [Kind.SUMMARY, Kind.TOOL_USE, Kind.TOOL_RESULT, Kind.MEMORY]
    assert items[2].tool.handle == "running"


@pytest.mark.parametrize("fate", [Fate.ARCHIVE, Fate.DROP])
def test_a_placeholder_without_brackets_is_known_again(fate, home, tmp_path, open_path):
    (home / "config.toml").write_text('[micro]\nplaceholder = "output removed"\n')
    session = Builder()
    session.user("Go.")
    session.reads(1)
    opened = open_path(session.write(tmp_path))
    plan = base_plan(opened, {opened.snapshot.session.items[-1].id: fate})
    assert open_path(approve_plan(opened, plan).path).snapshot.session.items[-1].cleared
