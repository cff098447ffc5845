"""Exports the pictures in docs/images from the app, on the synthetic samples: python -m scripts.screenshots"""

import asyncio
import os
import re
import shutil
import sys
import time
from pathlib import Path
from typing import NamedTuple

from ctxvet.agents.registry import DEFAULT
from ctxvet.sample_sessions import FOLDER as SAMPLES
from ctxvet.sample_sessions import NAMES
from ctxvet.screens.replay import ReplayScreen
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace
from tests.support.driving import Driver, driving, hold

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "images"


class Picture(NamedTuple):
    """The screen after these keys."""

    keys: str = ""
    size: tuple[int, int] = (140, 42)
    sample: str = "ratelimit"  # none: the board


PICTURES = {
    "inspector": Picture(),
    "sources": Picture("S"),
    "cost": Picture("$"),
    "conversation": Picture("C"),
    "search": Picture("/ p r o v i d e r enter"),
    "side-pane": Picture(size=(60, 30)),
    "micro": Picture("m"),
    "review": Picture("c", (100, 42)),
    "review-text": Picture("c 2 pagedown", (100, 40)),
    "audit": Picture("A down", (140, 26)),
    "replay": Picture("r n n"),
    "compare": Picture("r c"),
    "board": Picture(size=(120, 14), sample=""),
    "usage": Picture("ctrl+u", (110, 36), sample=""),
    "lesson": Picture("t n n n n n n", (100, 36)),
}


def _fill_board(workspace: Workspace) -> None:
    """The samples as the person's own sessions: one waits for them, one runs, and two are old."""
    project = workspace.agent(DEFAULT).folder / "projects" / "samples"
    shutil.copytree(SAMPLES, project, ignore=shutil.ignore_patterns("__*"))
    for name, hours in zip(NAMES, (0, 0, 2, 3, 30), strict=True):
        os.utime(project / f"{name}.jsonl", (time.time() - hours * 3600,) * 2)
    hold(OpenSession.at_path(workspace, project / f"{NAMES[0]}.jsonl"))


async def _play_out(app: Driver) -> None:
    while isinstance(screen := app.app.screen, ReplayScreen) and screen.playback and screen.playback.playing:
        screen.tick()
    await app.until(lambda: getattr(app.app.screen, "is_settled", True))
    await app.settle()


async def export(name: str, picture: Picture) -> None:
    with Demo() as demo:
        opened = demo.open(picture.sample) if picture.sample else None
        if not opened:
            _fill_board(demo.workspace)
        async with driving(opened, picture.size, demo if opened else None, demo.workspace) as app:
            await _play_out(app)
            await app.press(*picture.keys.split())
            await _play_out(app)
            svg = app.app.export_screenshot()
    # Without its web fonts the picture loads nothing from anywhere.
    svg = re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)
    (FOLDER / f"{name}.svg").write_text(svg.replace("<svg ", '<svg xml:space="preserve" ', 1), encoding="utf-8")


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    time.tzset()
    for name in sys.argv[1:] or PICTURES:
        asyncio.run(export(name, PICTURES[name]))
