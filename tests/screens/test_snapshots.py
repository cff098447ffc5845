"""Pictures of the main screens. After a deliberate change: pytest --snapshot-update."""

import time
from pathlib import Path

import pytest

from ctxvet.sample_sessions import FOLDER
from ctxvet.screens.app import CtxvetApp
from tests.support.driving import Driver

SCENES = {
    "inspector": ("overnight", []),
    "conversation": ("overnight", ["C", "n"]),
    "fold": ("checkout", ["f"]),
    "review": ("ratelimit", ["c"]),
    "context-diff": ("checkout", ["c", "3"]),
    "light-chinese": ("orders-zh", ["ctrl+t"]),
}


@pytest.mark.parametrize("size", [(80, 24), (120, 36)], ids=["80x24", "120x36"])
@pytest.mark.parametrize("scene", SCENES)
def test_screen(scene, size, snap_compare, open_path, monkeypatch):
    # A placeholder names the archive, so the sizes on the screen would depend on the scratch folder.
    monkeypatch.setattr(
        "ctxvet.store.archive.Archive.__init__",
        lambda self, folder: setattr(self, "folder", Path("/archive")),
    )
    monkeypatch.setattr("ctxvet.workflow.compact.propose.own_command", lambda: "ctxvet")  # and on the environment's
    if hasattr(time, "tzset"):
        time.tzset()  # the timeline shows local time, which the tests set to UTC
    sample, keys = SCENES[scene]
    opened = open_path(FOLDER / f"{sample}.jsonl")
    opened.refresh()

    async def play(pilot):
        app = Driver(pilot)
        await app.ready()
        await app.press(*keys)
        await app.until(lambda: pilot.app.screen_stack[0].is_settled)
        await app.settle()

    assert snap_compare(CtxvetApp(opened.workspace, opened), terminal_size=size, run_before=play)
