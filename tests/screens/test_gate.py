"""An open inspector beside the real, gated client."""

import asyncio

import pytest

from ctxvet.workflow.workspace import Workspace
from tests.support.driving import driving
from tests.support.gated import DIALOG, PAST_TRIGGER, requests, start  # noqa: F401

pytestmark = pytest.mark.client


async def test_a_held_compaction_opens_the_review_and_the_edit_lands(start, rig):  # noqa: F811
    client = start()
    client.work(tokens=PAST_TRIGGER)
    async with driving(client.opened) as app:
        await app.until("● gated")
        end = await asyncio.to_thread(client.begin, "go on")
        await asyncio.to_thread(client.see, DIALOG)
        await app.until(lambda: "compaction is held" in app.text and "a approve" in app.text)
        await app.press("e")
        await app.type("Typed in the review. ")
        await app.press("escape", "a", until="It lands in the running session.")
        await app.press("y", until="Status: delivered")
        await app.press("enter", until="stands for the earlier messages")
    assert "Typed in the review." in client.finish(end)
    assert not requests(rig, "summary")


async def test_the_board_rings_for_a_held_client_and_its_approval_lands(start, rig):  # noqa: F811
    client = start()
    client.work(tokens=PAST_TRIGGER)
    async with driving(None, workspace=Workspace.load()) as app:
        rung = []
        app.app.bell = lambda: rung.append(True)
        await app.until("study alpha")
        end = await asyncio.to_thread(client.begin, "go on")
        await asyncio.to_thread(client.see, DIALOG)
        await app.until(" held │")
        assert rung
        await app.press("ctrl+r", until="a approve")
        await app.press("a", until="It lands in the running session.")
        await app.press("y", until="Status: delivered")
    assert "ctxvet checkpoint" in client.finish(end)
    assert not requests(rig, "summary")
