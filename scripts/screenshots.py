"""Exports the pictures in docs/images from the app, on the synthetic samples: python -m scripts.screenshots"""

import asyncio
import os
import re
import shutil
import sys
import time
from collections.abc import Sequence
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
    size: tuple[int, int] = (120, 36)
    sample: str = "ratelimit"  # Without one, the app opens on the board.


PICTURES = {
    "inspector": Picture(sample="overnight"),
    "conversation": Picture("C n n", (100, 28), "overnight"),
    "held": Picture("C w", (100, 28)),
    "compactions": Picture("h down", (100, 24)),
    "micro": Picture("f", sample="overnight"),
    "review": Picture("c", (100, 36)),
    "compare": Picture("r c", sample="overnight"),
    "board": Picture(size=(120, 14), sample=""),
    "usage": Picture("ctrl+u", (110, 36), sample=""),
    "lesson": Picture("t" + " n" * 10, (100, 36)),
}
# The recording plays on the long sample. Each frame has its keys and its caption.
RECORDING = (
    ("", "ctxvet demo overnight"),
    ("1", "1: where the money went"),
    ("escape 2", "2: preview a fold"),
    ("a", "a: nothing changes without your yes"),
    ("escape escape S", "S: what fills the context"),
    ("escape C n n", "C, then n: where it went wrong"),
)
_FRAME_SECONDS = 3.5


def _fill_board(workspace: Workspace) -> None:
    """Lays out the samples as the person's own sessions: one waits for them, one runs, and the rest are old."""
    project = workspace.agent(DEFAULT).folder / "projects" / "samples"
    project.mkdir(parents=True)
    for name, hours in zip(NAMES, (0, 0, 2, 3, 30), strict=True):
        sample = SAMPLES / f"{name}.jsonl"
        path = project / f"{OpenSession.at_path(workspace, sample).snapshot.session.id}.jsonl"
        shutil.copy(sample, path)
        os.utime(path, (time.time() - hours * 3600,) * 2)
        if name == NAMES[0]:
            hold(OpenSession.at_path(workspace, path))


async def _play_out(app: Driver) -> None:
    while isinstance(screen := app.app.screen, ReplayScreen) and screen.playback and screen.playback.playing:
        screen.tick()
    await app.until(lambda: getattr(app.app.screen, "is_settled", True))
    await app.settle()


async def _frames(picture: Picture, steps: Sequence[tuple[str, str]]) -> list[str]:
    frames = []
    with Demo() as demo:
        opened = demo.open(picture.sample) if picture.sample else None
        if not opened:
            _fill_board(demo.workspace)
        async with driving(opened, picture.size, demo if opened else None, demo.workspace) as app:
            for keys, caption in steps:
                for key in keys.split():
                    await _play_out(app)
                    await app.press(key)
                await _play_out(app)
                svg = app.app.export_screenshot(title=caption, simplify=True)
                # Without its web fonts the picture loads nothing from anywhere.
                svg = re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)
                frames.append(svg.replace("<svg ", '<svg xml:space="preserve" ', 1))
    return frames


def _animated(frames: Sequence[str]) -> str:
    """Returns one picture that shows the frames in turn. A viewer that cannot animate shows the first."""
    (box,) = re.findall(r'viewBox="[^"]*"', frames[0])
    style = (
        f"@keyframes turn {{ 0% {{ visibility: visible }} {100 / len(frames):.3f}%, 100% {{ visibility: hidden }} }}"
        f".frame {{ visibility: hidden; animation: turn {len(frames) * _FRAME_SECONDS}s step-end infinite }}"
    )
    later = (
        f'<g class="frame" style="animation-delay: {number * _FRAME_SECONDS}s">{frame}</g>'
        for number, frame in enumerate(frames[1:], 1)
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" {box}><style>{style}</style>{frames[0]}{"".join(later)}</svg>\n'


async def export(name: str) -> None:
    if name == "recording":
        svg = _animated(await _frames(Picture(size=(100, 36), sample="overnight"), RECORDING))
    else:
        (svg,) = await _frames(PICTURES[name], [(PICTURES[name].keys, "ctxvet")])
    (FOLDER / f"{name}.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    time.tzset()
    for name in sys.argv[1:] or [*PICTURES, "recording"]:
        asyncio.run(export(name))
