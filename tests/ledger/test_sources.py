"""Sources, duplicates and their cost, as `report` gives them."""

import pytest

from tests.support.builder import Builder, filler

CART = "/home/dev/app/cart.py"


@pytest.fixture
def session():
    builder = Builder()
    builder.user("Go.")
    return builder


@pytest.fixture
def report(session, tmp_path, cli_json):
    def run(*options):
        session.reply("Done.")
        return cli_json("report", session.write(tmp_path), *options)

    return run


def test_tool_inputs_are_broken_down(session, report):
    session.tool("Write", "Written.", file_path=CART, content=filler(4000))
    session.tool("mcp__tracker__search", "Nothing.", query="cart")
    found = report()
    calls = {source["name"]: source["kind"] for source in found["sources"] if source["layer"] == "tool_calls"}
    assert calls == {CART: "file", "tracker": "mcp_server"}


@pytest.mark.parametrize(
    ("ranges", "groups"),
    [
        ([(1, 100), (101, 100), (201, 100)], []),
        ([(1, 100), (51, 100), (301, 100)], [2]),
        ([(1, 100), (301, 100), (None, None)], [3]),
    ],
)
def test_only_reads_that_overlap_are_duplicates(session, report, ranges, groups):
    for offset, limit in ranges:
        session.tool("Read", filler(limit or 400, f"from{offset}"), file_path=CART, offset=offset, limit=limit)
    assert [len(group) for group in report()["duplicates"]] == groups


def test_other_pages_of_a_pdf_are_no_duplicates(session, report):
    for pages in ("1-5", "6-10", "10"):
        session.tool("Read", filler(100, f"page{pages}"), file_path="/home/dev/app/manual.pdf", pages=pages)
    assert [len(group) for group in report()["duplicates"]] == [2]


def test_an_item_costs_its_size_times_the_calls_that_carried_it(session, report):
    session.tool("Read", filler(500), file_path=CART)
    session.reads(9, lines=5)
    found = report("--history")
    read = next(source for source in found["sources"] if (source["layer"], source["name"]) == ("tool_results", CART))
    assert read["carried_tokens"] == pytest.approx(read["tokens"] * 10, rel=0.001)
    # Sonnet 4.6: written to the cache once at $3.75 a million, and read nine times at $0.30.
    assert read["cost_usd"] == pytest.approx(read["tokens"] * (3.75 + 9 * 0.3) / 1e6, rel=0.005)


def test_cost_adds_up_across_a_compaction_and_a_rewind(session, report):
    session.reads(3)
    session.compact("Three files were read.")
    session.reads(2)
    fork = session.leaf
    session.user("A wrong turn.")
    session.reads(2)
    session.user("The right turn.", parentUuid=fork)
    found = report("--history")
    history, sources = found["history"], found["sources"]
    assert sum(source["cost_usd"] for source in sources) == pytest.approx(history["cost_usd"])
    assert history["cost_usd"] == pytest.approx(sum(call["cost_usd"] for call in history["calls"]))
    assert [(one["title"], one["calls"]) for one in history["prompts"]] == [("Go.", 5), ("The right turn.", 1)]
    (rewound,) = (source for source in sources if source["name"] == "rewound_calls")
    assert rewound["cost_usd"] == pytest.approx(sum(call["cost_usd"] for call in history["calls"][5:7]))
