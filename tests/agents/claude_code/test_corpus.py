"""Real transcripts. What the files record is read as plain JSON, so that no reader's fault can hide."""

import json
import os
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from scripts import typed_words
from tests.support.histories import append, check_resumed_micro, check_resumed_results, check_same, check_sums

pytestmark = pytest.mark.corpus

FOLDER = Path(os.environ.get("CTXVET_TEST_CORPUS", "no-corpus")) / "claude-code"
FILES = sorted(FOLDER.rglob("*.jsonl"))


def replies(path):
    for line in path.read_bytes().split(b"\n"):
        if b'"usage"' in line and (record := json.loads(line)).get("type") == "assistant":
            usage = record["message"].get("usage") or {}
            if sent := sum(usage.get(f"{part}input_tokens") or 0 for part in ("", "cache_read_", "cache_creation_")):
                yield bool(record.get("isSidechain")), sent


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(FOLDER))[-50:])


# The client resumes neither a subagent's file nor one without a reply.
RESUMABLE = [path for path in FILES if not all(sidechain for sidechain, _ in replies(path))]


def test_the_corpus_is_there():
    assert RESUMABLE


@each(FILES)
def test_the_report_holds_the_recorded_usage_and_its_sums(path, cli, cli_json):
    report, recorded = cli_json("report", path), list(replies(path))
    main = [sent for sidechain, sent in recorded if not sidechain] or [sent for _, sent in recorded]
    assert report["last_request_tokens"] == (main[-1] if main else 0)
    assert report["window"] >= report["last_request_tokens"]
    sizes = [item["tokens"] for item in report["items"]]
    assert sum(sizes) == sum(report["layers"].values()) == report["context_tokens"]
    assert min(sizes, default=0) >= 0
    assert cli("report", path, "--history").stdout


@each(FILES)
def test_every_past_request_sums_to_its_recorded_input(path, open_path):
    opened = open_path(path)
    for number, call in reversed(list(enumerate(opened.history().calls, 1))):
        ledger = opened.at(number).ledger
        check_sums(ledger)
        assert ledger.total == ledger.last_request == call.input, number


@each(FILES)
def test_following_and_glancing_agree_with_a_fresh_read(path, tmp_path, open_path):
    data, copy = path.read_bytes(), tmp_path / path.name
    first = data.find(b"\n") + 1
    copy.write_bytes(data[:first])
    opened, rng = open_path(copy), random.Random(0)
    for stop in sorted([*(rng.randint(first, len(data)) for _ in range(40)), len(data)]):
        append(copy, data[copy.stat().st_size : stop])
        opened.refresh()
    fresh = open_path(copy).snapshot
    check_same(opened.snapshot, fresh)
    glance = open_path(copy).glance()
    assert glance.ledger.total == fresh.ledger.total
    assert replace(glance.thresholds, soft=0) == replace(fresh.thresholds, soft=0)


@each(FILES)
def test_drafts_hold_what_the_person_typed_and_nothing_else_as_theirs(path, tmp_path):
    tally = typed_words.Tally()
    typed_words.check(path, tmp_path, 5, tally)
    assert (tally.lost, tally.foreign) == (set(), set())


@pytest.mark.client
@each(RESUMABLE)
def test_our_tool_results_are_those_that_the_client_sends(path, rig, open_path):
    check_resumed_results(path, rig, open_path)


@pytest.mark.client
@each(sorted(RESUMABLE, key=lambda path: -path.stat().st_size)[:40:2])
def test_the_client_sends_as_cleared_what_was_previewed(path, rig, cli_json):
    check_resumed_micro(path, rig, cli_json)
