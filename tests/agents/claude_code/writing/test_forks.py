"""A session has the notes of those that it was copied from, and of no other. The shapes are those of 2.1.358."""

import copy
import uuid

import pytest

from tests.support.builder import Builder


def talk(session, process, words):
    """One turn, in a process that was started for the session `process`."""
    prompt = str(uuid.uuid4())
    session.user(words, promptId=prompt, turnPromptId=prompt)
    session.reply("Done.")
    session.records[-1]["session_id"] = process.id
    return session


def forked(parent, number, start=0, **marks):
    fork = Builder(id=number)
    fork.records = [record | {"sessionId": fork.id} | marks for record in copy.deepcopy(parent.records[start:])]
    for record in fork.records:
        if "promptId" in record and not marks:
            record["promptId"] = fork.id
    fork.leaf = parent.leaf
    return fork


@pytest.fixture
def pins(projects, cli):
    """Pins each session's name to it, and returns the names that each then has."""

    def run(pinned, **sessions):
        for session in sessions.values():
            session.write(projects)
        for name in pinned.split():
            cli("memory", sessions[name].id, "--pin", f"PIN-{name}")
        shown = {name: cli("memory", session.id).stdout for name, session in sessions.items()}
        return {name: " ".join(one for one in sessions if f"PIN-{one}" in text) for name, text in shown.items()}

    return run


@pytest.fixture
def first():
    session = Builder(id=1)
    return talk(session, session, "The first task.")


def test_nothing_follows_a_clear_or_a_resume(first, pins):
    cleared = talk(Builder(id=2), first, "The second task.")
    older = Builder(id=3)
    talk(talk(older, older, "An older task."), first, "Resumed in the first one's process.")
    unmarked = Builder(id=4)
    unmarked.user("From a client that notes no prompt ids.")
    unmarked.reply("Done.")
    unmarked.records[-1]["session_id"] = first.id
    found = pins("first", first=first, cleared=cleared, older=older, unmarked=unmarked)
    assert found == {"first": "first", "cleared": "", "older": "", "unmarked": ""}


@pytest.mark.parametrize("way", ["branch", "fork", "late"])
def test_a_fork_of_a_cleared_session_has_that_ones_notes_alone(way, first, pins):
    cleared = talk(Builder(id=2), first, "The second task.")
    start = len(cleared.records) if way == "late" else 0
    if way == "late":
        cleared.compact("A summary.")
        talk(cleared, first, "Go on.")
    fork = forked(cleared, 3, start, **({"forkedFrom": {"sessionId": cleared.id}} if way == "branch" else {}))
    talk(fork, fork, "One way.")
    talk(cleared, first, "Another way.")
    assert pins("first cleared", first=first, cleared=cleared, fork=fork)["fork"] == "cleared"


def test_notes_never_flow_from_a_fork_to_its_parent_or_its_sibling(first, pins):
    one, other = (talk(forked(first, number), first, f"Way {number}.") for number in (2, 3))
    child = talk(forked(one, 4), first, "Further.")
    found = pins("one", first=first, one=one, other=other, child=child)
    assert found == {"first": "", "one": "one", "other": "", "child": "one"}


def test_after_an_approval_a_fork_takes_nothing_more_from_its_parent(first, projects, pins, cli):
    fork = talk(forked(first, 2), first, "One way.")
    fork.reads(8)
    first.write(projects)
    cli("micro", fork.write(projects), "--approve")
    assert pins("first", first=first, fork=fork)["fork"] == ""
