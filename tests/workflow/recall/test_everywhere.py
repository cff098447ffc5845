"""A search of all sessions finds what a search of each finds."""

import copy
import os

import pytest

from tests.support.builder import Builder, filler

TEXT = 'Set MAX_RETRY_COUNT in src/net/retry.py\n  to "5". 订单金额不能为负数。Die GRÖSSE\u00a0zählt: C:\\work\\a.txt'


def write(projects, number, *texts):
    session = Builder(id=number)
    session.user(f"Task {number}")
    for text in texts:
        session.tool("Bash", text, command="cat notes")
    session.reply("Done.")
    os.utime(session.write(projects), (number, number))
    return session


@pytest.mark.parametrize(
    "query",
    [
        "max_retry_count",
        "RETRY_C",
        "net/retry.py",
        '"retry.py to"',
        'to "5".',
        "金额",
        "grösse zählt",
        "C:\\work",
        "负数 Set",
    ],
)
def test_each_kind_of_query_matches(query, projects, cli_json):
    session = write(projects, 1, TEXT)
    write(projects, 2, filler(20))
    hits = cli_json("search", query)["hits"]
    assert hits == cli_json("search", query, session.id)["hits"] != []


def test_a_phrase_in_an_old_session_beats_its_words_in_new_ones(projects, cli_json):
    oldest = write(projects, 1, "never touch the lexer")
    for number in range(2, 8):
        write(projects, number, f"the lexer {number} is fine to touch, never the parser")
    assert cli_json("search", "never touch the lexer", "--limit", 2)["hits"][0]["session"] == oldest.id


def test_one_session_does_not_take_every_place_and_a_fork_takes_none(projects, cli_json):
    old = write(projects, 1, "a walrus")
    new = write(projects, 2, *(f"walrus {number}" for number in range(8)))
    fork = copy.deepcopy(old)
    fork.id = "fork"
    os.utime(fork.write(projects), (0, 0))
    hits = cli_json("search", "walrus", "--limit", 5)["hits"]
    assert [hit["session"] for hit in hits] == [new.id] * 3 + [old.id, new.id]


def test_what_was_kept_of_a_deleted_session_is_found(projects, cli_json):
    session = write(projects, 1, filler(300) + "\nthe walrus", *(filler(300, f"v{number}") for number in range(12)))
    source = projects / f"{session.id}.jsonl"
    cli_json("micro", source, "--approve")
    source.unlink()
    assert [hit["text"] for hit in cli_json("search", "walrus")["hits"]] == ["the walrus"]
