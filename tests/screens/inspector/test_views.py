"""Why it filled, where the money went, and when a text left."""

import re

import pytest

from ctxvet.compaction.strategies import clear
from ctxvet.compaction.strategies.strategy import Selector
from ctxvet.workflow.compact.approve import approve_plan
from ctxvet.workflow.compact.propose import preview
from tests.support.driving import driving

SONNET = {"input_tokens": 3, "cache_read_input_tokens": 0.3, "cache_creation_input_tokens": 3.75, "output_tokens": 15}


def billed(built):
    """From the raw records and the published prices."""
    usages = {
        record["message"]["id"]: record["message"]["usage"] for record in built.records if record["type"] == "assistant"
    }
    return sum(usage[field] * price for usage in usages.values() for field, price in SONNET.items()) / 1e6


def lines(screen):
    return ["".join(text for text, _ in row.draw(120)) for row in screen.list.rows]


async def test_sources_sum_to_the_context_and_lead_down_to_a_message_and_back(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("S")
        await app.ready()
        sizes = [int(re.sub(r"\D", "", row.about[0][0][0])) for row in screen.list.rows]
        assert sum(sizes) == built.size and sizes == sorted(sizes, reverse=True)
        screen.list.select("command:make")
        await app.press("enter", until="needle_3 = compute")
        assert screen.entry.item.title == "make report"
        await app.press("escape")
        assert screen.list.row.key == "command:make"
        await app.press("escape", until="─ Messages ─")


async def test_a_click_on_the_timeline_or_the_footer_goes_there(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path))) as app:
        await app.pilot.click("#chart", offset=(14, 3))
        await app.until("call 3 of 10")
        await app.pilot.click(offset=(app.text.splitlines()[-1].index("sources"), 47))
        await app.until("─ Sources ─")


async def test_cost_is_what_the_records_bill_however_it_is_split(compacted, tmp_path, open_path):
    async with driving(open_path(compacted.write(tmp_path))) as app:
        await app.press("dollar_sign", until=f"${billed(compacted):.2f} at list prices, in 12 calls")
        sections = re.split(r"\n.*───.*\n", "\n".join(lines(app.app.screen)))
        paid_for, _, by_prompt, *_, by_layer = (
            sum(map(float, re.findall(r"(?<!<)\$([\d.]+)", rows))) for rows in sections
        )
        assert [paid_for, by_prompt, by_layer] == pytest.approx([billed(compacted)] * 3, abs=0.03)


async def test_a_cache_miss_has_a_price_and_leads_to_its_call(built, tmp_path, open_path):
    built.cached = 0
    built.user("Go on.")
    built.reply("Done.")
    async with driving(open_path(built.write(tmp_path))) as app:
        screen = app.app.screen
        await app.press("dollar_sign")
        assert screen.list.select("miss:11")
        await app.until("cached tokens were sent again, for ~$0.1")
        await app.press("enter", until="call 11 of 11")
        await app.press("escape", until="Cache misses")
        assert (screen.list.row.key, screen.state.call) == ("miss:11", None)


async def test_a_hit_says_when_it_came_and_left_and_what_the_summary_kept(compacted, tmp_path, open_path):
    async with driving(open_path(compacted.write(tmp_path))) as app:
        app.send(*"/NEEDLE_77", "enter")
        await app.until("2 hits, 1 no longer in the context")
        await app.until("Came with call 8")
        assert "left at call 11" in app.text
        assert "▎ The parser was tidied. The report is in" in app.text
        await app.press("enter", until="call 8 of 12")
        await app.until("needle_77 = compute")
        await app.press("escape", until="2 hits")
        app.send(*"/twice_7", "enter")
        await app.until("Search “twice_7” · 3 hits")
        app.app.screen.list.select(next(row.key for row in app.app.screen.list.rows if row.call == 9))
        await app.until("The summary does not hold these words.")
        assert "fetched again at call 11" in app.text


async def test_a_search_goes_on_in_what_arrives(built, tmp_path, open_path):
    async with driving(open_path(built.write(tmp_path)), (80, 24)) as app:
        app.send(*"/zebra", "enter")
        await app.until("Nothing in the whole session matches.")
        built.user("Is the zebra well?")
        built.write(tmp_path)
        await app.until("1 hit ")
        await app.press("p")
        assert list(app.app.screen.opened.notes.pins().values()) == ["Is the zebra well?"]


async def test_a_search_reaches_into_the_session_that_an_approval_replaced(built, tmp_path, open_path):
    opened = open_path(built.write(tmp_path))
    plan = preview(opened, opened.refresh(), Selector(clear.LAST, 0)).plan
    async with driving(open_path(approve_plan(opened, plan).path)) as app:
        app.send(*"/needle_777", "enter")
        await app.until("Came with call 8 of session ")
        await app.press("enter", until="needle_778 = compute")
        await app.press("escape", "h", until="▼ clear")


async def test_a_compaction_lists_what_was_fetched_again(compacted, tmp_path, open_path):
    async with driving(open_path(compacted.write(tmp_path))) as app:
        await app.press("h", until="The report is in needle_77.")
        assert re.search(r"▼ the client's summary · [\d.]+k → [\d.]+k", lines(app.app.screen)[0])
        await app.press("end", until="1 result fetched again")
        await app.press("enter", until="twice.py")
