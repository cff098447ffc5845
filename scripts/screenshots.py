"""Exports the pictures in docs/images from the app, on the synthetic samples: python -m scripts.screenshots"""

import asyncio
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from ctxvet.screens.replay import ReplayScreen
from ctxvet.workflow.sessions.demo import Demo
from tests.support.driving import Driver, driving

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "images"


class Picture(NamedTuple):
    """The screen after these keys."""

    keys: str = ""
    size: tuple[int, int] = (140, 42)
    sample: str = "ratelimit"


PICTURES = {
    "inspector": Picture(),
    "sources": Picture("S"),
    "cost": Picture("$"),
    "conversation": Picture("C"),
    "search": Picture("/ p r o v i d e r enter"),
    "side-pane": Picture(size=(60, 30)),
    "micro": Picture("m"),
    "review": Picture("c", (100, 40)),
    "review-text": Picture("c 2 pagedown", (100, 40)),
    "audit": Picture("A down", (140, 26)),
    "replay": Picture("r n n"),
    "compare": Picture("r c"),
    "lesson": Picture("t n n n n n n", (100, 36)),
}


async def _play_out(app: Driver) -> None:
    while isinstance(screen := app.app.screen, ReplayScreen) and screen.playback and screen.playback.playing:
        screen.tick()
    await app.until(lambda: getattr(app.app.screen, "is_settled", True))
    await app.settle()


async def export(name: str, picture: Picture) -> None:
    with Demo() as demo:
        async with driving(demo.open(picture.sample), picture.size, demo) as app:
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
