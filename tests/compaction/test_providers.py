"""Whatever the plan, a history that a strict provider accepted is still one that it accepts."""

import random
from itertools import groupby

import pytest
from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.cut import cuts, last_before, range_of_rounds
from ctxvet.compaction.plan import Checkpoint, Fate, Plan
from ctxvet.compaction.strategies.registry import FOLD
from ctxvet.compaction.strategies.strategy import Context
from ctxvet.session import marks
from ctxvet.session.context import Provider
from ctxvet.session.items import Kind, Topic
from ctxvet.settings import Settings
from tests.support.builder import Builder, filler
from tests.support.strict import faults

STRICT = Provider(binds_thinking=False, alternates=True)


def chat_request(entries):
    """The entries as Chat Completions messages, and the next prompt if the agent has had the last word."""
    messages = []
    items = [entry.item for entry in entries if entry.item.kind not in (Kind.PREFIX, Kind.UNEXPLAINED)]
    for _, group in groupby(items, lambda item: item.reply or item.id):
        first, *_ = blocks = list(group)
        if first.kind is Kind.TOOL_RESULT:
            messages.append({"role": "tool", "tool_call_id": first.tool_use_id})
        elif first.reply or first.kind is Kind.ASSISTANT:
            calls = [{"id": item.tool_use_id} for item in blocks if item.kind is Kind.TOOL_USE]
            assert calls or blocks[-1].kind is Kind.ASSISTANT
            messages.append(
                {"role": "assistant", "tool_calls": calls, "reasoning_content": first.kind is Kind.THINKING}
            )
        else:
            messages.append({"role": "user"})
    return {"messages": messages}


def work(rng, turns=4):
    session = Builder()
    for turn in range(turns):
        if turn and rng.random() < 0.3:
            report = f"<task-notification><task-id>a{turn}</task-id><result>{filler(50)}</result></task-notification>"
            session.user(report, origin={"kind": "task-notification"})
        else:
            session.user(f"Part {turn}.")
        for _ in range(rng.randint(0, 4)):
            calls = [
                session.call("Write", file_path=f"/app/{session.count}.py", content=filler(rng.choice([1, 90])))
                for _ in range(rng.choice([1, 1, 3]))
            ]
            session.reply(*["Next."] * rng.randint(0, 1), *calls, thinking=50)
            for call in calls:
                session.result(call, filler(30))
        if rng.random() < 0.2:
            job = session.call("Bash", command="serve", run_in_background=True)
            session.reply(job, thinking=50)
            session.result(job, f"Command running in background with ID: job{turn}.")
        session.reply("Done.", thinking=rng.choice([0, 50]))
    return session


def random_plan(rng, entries):
    ids = [entry.item.id for entry in entries]
    plan = Plan({id: rng.choice(list(Fate)) for id in ids if rng.random() < 0.2}, provider=STRICT)
    if rng.random() < 0.5:
        return replace(plan, fold=frozenset(id for id in ids if rng.random() < 0.85))
    cut = rng.choice(cuts(entries))
    first, last = "", last_before(entries, cut)
    if rng.random() < 0.3 and (rounds := entries[cut - 1].round):
        first, last = range_of_rounds(entries, rng.randint(1, rounds), rounds)
    extras = (f"{marks.MEMORY} Notes",) * rng.randint(0, 2)
    return replace(plan, checkpoint=Checkpoint("Summary.", last, first, extras))


@pytest.mark.parametrize("seed", range(20))
def test_roles_alternate_and_each_call_keeps_its_reasoning(seed, tmp_path, open_path):
    rng = random.Random(seed)
    snapshot = open_path(work(rng).write(tmp_path)).snapshot
    prompt = {"role": "user"}
    assert not faults("chat", {"messages": [*chat_request(snapshot.entries)["messages"], prompt]})
    for _ in range(20):
        result = apply(snapshot.entries, random_plan(rng, snapshot.entries), snapshot.family)
        assert not faults("chat", {"messages": [*chat_request(result.entries)["messages"], prompt]})
        assert len({entry.item.id for entry in result.entries}) == len(result.entries)


def test_where_no_message_may_be_inserted_a_real_call_holds_the_lines(tmp_path, open_path):
    session = Builder()
    session.user("Go.")
    written = session.tool("Write", "Created.", thinking=90, file_path="/app/a.py", content=filler(90))
    session.reads(2, thinking=90)
    read = session.tool("Read", filler(90), say="Now b.", file_path="/app/b.py")
    session.reply("Done.")
    snapshot = open_path(session.write(tmp_path)).snapshot
    settings = replace(Settings(), micro=replace(Settings().micro, fold_keep_tokens=0))

    def folded(entries):
        context = Context(entries, settings, snapshot.family, Plan(provider=STRICT))
        return apply(entries, FOLD.propose(context).plan, snapshot.family)

    result = folded(snapshot.entries)
    items = [entry.item for entry in result.entries if entry.item.kind is not Kind.PREFIX]
    assert [(item.kind, item.tool_use_id, item.cleared) for item in items] == [
        (Kind.USER, "", False),
        (Kind.THINKING, "", False),
        (Kind.TOOL_USE, written, True),  # its input was large
        (Kind.TOOL_RESULT, written, True),
        (Kind.ASSISTANT, "", False),
        (Kind.TOOL_USE, read, False),
        (Kind.TOOL_RESULT, read, True),
        (Kind.ASSISTANT, "", False),
    ]
    notes = [result.texts[item.id] for item in items if item.topic is Topic.FOLD]
    assert [[line.split()[0] for line in note.split("\n")[1:]] for note in notes] == [
        ["Write", "Read", "Read"],
        ["Read"],
    ]
    assert not folded(result.entries).changed
