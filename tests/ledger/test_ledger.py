"""How recorded usage is booked to items, and when a figure counts as measured."""

import base64
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxvet.agents.claude_code.tools import TOOLS
from ctxvet.ledger.attribution import account, apportion
from ctxvet.ledger.cache import Prices, Rates, misses
from ctxvet.ledger.entries import Basis
from ctxvet.ledger.estimator import Family, estimate
from ctxvet.session.context import Call, Session
from ctxvet.session.items import Kind, Layer, unrecorded
from ctxvet.store.prices import prices_for
from ctxvet.transcripts.media import pixel_size
from tests.support.histories import check_sums

USER, SAY, THINK, USE, RESULT = Kind.USER, Kind.ASSISTANT, Kind.THINKING, Kind.TOOL_USE, Kind.TOOL_RESULT


def call(sent, output, read=0, written=0, model="m", **fields):
    return Call("", model, sent - read - written, read, written, output, **fields)


def book(*story, **fields):
    """A story is calls and (kind, estimate) pairs. A reply's items follow its call."""
    items, calls = [], []
    for part in story:
        if isinstance(part, Call):
            calls.append(replace(part, id=f"reply{len(calls)}"))
            continue
        kind, tokens = part
        item = unrecorded(str(len(items)), kind, "", "", tokens)
        reply = calls[-1].id if calls and kind in (SAY, THINK, USE) else ""
        items.append(replace(item, position=0, reply=reply, opaque=kind is THINK, tool_use_id=item.id))
    ledger = account(Session(items=tuple(items), calls=tuple(calls), **fields))
    check_sums(ledger)
    return ledger


def figures(ledger, kind):
    return [(entry.tokens, entry.measured) for entry in ledger.entries if entry.item.kind is kind]


START = ((USER, 100), call(20_100, 50), (USE, 50))


def test_a_lone_result_is_measured_by_the_growth():
    ledger = book(*START, (RESULT, 1000), call(21_200, 10), (SAY, 10))
    assert figures(ledger, RESULT) == [(1050, True)]
    assert figures(ledger, Kind.PREFIX) == [(20_000, False)]
    assert (ledger.total, ledger.measured) == (21_210, True)


def test_parallel_results_share_their_step_by_estimate():
    ledger = book(*START, (RESULT, 1000), (RESULT, 3000), call(24_550, 10), (SAY, 10))
    assert figures(ledger, RESULT) == [(1100, False), (3300, False)]


def test_what_no_call_has_seen_is_an_estimate():
    ledger = book(*START, (RESULT, 1000))
    assert figures(ledger, RESULT) == [(1000, False)]
    assert (ledger.total, ledger.measured) == (21_150, False)


def test_hidden_thinking_gets_the_output_that_the_visible_blocks_leave():
    ledger = book((USER, 100), call(20_100, 15_050), (THINK, 3), (USE, 50))
    assert ledger.layers[Layer.THINKING] == 15_000


def test_an_unrecorded_reminder_is_an_item_of_its_own():
    ledger = book(*START, (RESULT, 100), call(22_250, 10), (SAY, 10))
    assert figures(ledger, RESULT) == [(100, False)]
    assert figures(ledger, Kind.UNEXPLAINED) == [(2000, False)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (call(20_100, 50), call(21_200, 10, model="other")),
        (call(20_100, 50, written=20_000), call(21_200, 10, read=9000)),
        (call(20_100, 1, final=False), call(21_200, 10)),
        (call(20_100, 50), call(20_400, 10)),
    ],
    ids=["model changed", "cache missed", "output not final", "far from the text"],
)
def test_a_step_that_may_hold_something_else_measures_nothing(first, second):
    ledger = book((USER, 100), first, (USE, 50), (RESULT, 1000), second, (SAY, 10))
    assert not figures(ledger, RESULT)[0][1]


def test_a_fall_comes_out_of_thinking_first():
    story = (
        (USER, 100),
        call(20_100, 3050),
        (THINK, 3),
        (USE, 50),
        (RESULT, 1000),
        call(24_150, 10),
        (SAY, 10),
    )
    ledger = book(*story, (USER, 40), call(21_200, 10), (SAY, 10))
    assert figures(ledger, THINK) == [(0, False)]
    assert figures(ledger, RESULT) == [(1000, True)]


def test_a_small_fall_leaves_the_messages_alone():
    ledger = book(*START, (RESULT, 1000), call(21_150, 10), (SAY, 10), (USER, 40), call(20_700, 10), (SAY, 10))
    assert [entry.item.kind for entry in ledger.entries if entry.basis is Basis.SHRUNK] == [Kind.PREFIX]
    assert figures(ledger, RESULT) == [(1000, True)]


def test_results_that_the_client_cleared_take_their_fall():
    story = *START, (RESULT, 9000), call(29_150, 50), (USE, 50), (RESULT, 500), call(20_720, 10), (SAY, 10)
    assert figures(book(*story, evicted=frozenset({"2"})), RESULT) == [(20, False), (500, False)]


@given(
    st.lists(
        st.tuples(st.sampled_from([USER, SAY, THINK, USE, RESULT]), st.integers(0, 5000))
        | st.builds(call, st.integers(1, 60_000), st.integers(0, 5000), final=st.booleans()),
        max_size=30,
    )
)
def test_any_usage_at_all_is_booked_whole(story):
    ledger = book(*story, (USER, 1), call(7000, 20), (SAY, 20))
    assert ledger.total == 7020


@given(st.integers(-(10**6), 10**6), st.lists(st.integers(0, 10**6), min_size=1))
def test_shares_sum_exactly(total, weights):
    assert sum(apportion(total, weights)) == total


def test_a_call_is_sized_without_the_escapes_of_its_json():
    text = '\t"quoted"\n' * 200
    piece = TOOLS.call("Write", "id", {"content": text})
    assert 40 <= piece.size(Family.CLAUDE_NEW) - estimate(text, Family.CLAUDE_NEW) <= 50
    assert piece.size(Family.OPENAI) > estimate(piece.text, Family.OPENAI)


@pytest.mark.parametrize(
    "header",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480),
        b"GIF89a" + struct.pack("<HH", 640, 480),
        b"\xff\xd8\xff\xe0\0\4ab\xff\xc2\0\x11\x08" + struct.pack(">HH", 480, 640),
        b"RIFF\0\0\0\0WEBPVP8X" + bytes(8) + (639).to_bytes(3, "little") + (479).to_bytes(3, "little"),
        b"RIFF\0\0\0\0WEBPVP8L" + bytes(5) + struct.pack("<I", 639 | 479 << 14),
        b"RIFF\0\0\0\0WEBPVP8 " + bytes(10) + struct.pack("<HH", 640, 480),
    ],
)
def test_pixel_sizes(header):
    assert pixel_size(base64.b64encode(header).decode()) == (640, 480)
    assert pixel_size(base64.b64encode(header[:7]).decode()) is None


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (call(51_000, 1, model="other"), "the model changed"),
        (call(51_000, 1, time="2026-03-02T09:20:00Z"), "expired after 20 min idle"),
        (call(30_000, 1, read=9000), "earlier messages were removed or rewound"),
        (call(51_000, 1), "the tools or the system prompt changed"),
        (call(51_000, 1, read=9000), "something changed after token 9,000"),
        (call(51_000, 1, read=49_500), None),
    ],
)
def test_cache_misses_and_their_causes(later, cause):
    found = misses([call(50_000, 1, written=50_000, time="2026-03-02T09:00:00Z"), later])
    assert (found[1].cause if found else None) == cause


def test_cost_by_tier_and_cache_lifetime():
    prices = Prices(((0, Rates(3, 15, 0.3, 3.75, 6)), (200_000, Rates(6, 30, 0.6, 7.5, 12))))
    used = call(111_000, 2000, read=100_000, written=10_000, long_cache_write=4000)
    assert prices.cost(used) == pytest.approx(0.003 + 0.03 + 0.03 + 0.0225 + 0.024)
    assert prices.cost(call(300_000, 0)) == pytest.approx(1.8)


def test_list_prices():
    assert prices_for("us.anthropic.claude-sonnet-4-5-20250929-v1:0").at(1000) == Rates(3, 15, 0.3, 3.75, 6)
    assert prices_for("no-such-model") is None
