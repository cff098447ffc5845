"""Exports the pictures in docs/images from the app, on the synthetic samples."""

import asyncio
import re
from pathlib import Path

from ctxvet.screens.app import CtxvetApp
from ctxvet.workflow.sessions.demo import Demo

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "images"
SIZE = (140, 42)
SCENES = {
    "inspector": ("checkout", ["up"] * 4),
    "micro": ("checkout", ["m"]),
    "review": ("checkout", ["c"]),
    "replay": ("checkout", ["r", "p", "down", "down", "enter", "w", "w", "n", "n", "n", "n"]),
    "compare": ("ratelimit", ["r", "c"]),
}
_SETTLE_SECONDS = 1.5


async def export(name: str, sample: str, keys: list[str]) -> None:
    with Demo() as demo:
        app = CtxvetApp(demo.workspace, demo.open(sample), demo)
        async with app.run_test(size=SIZE) as pilot:
            await pilot.pause(2 * _SETTLE_SECONDS)
            for key in keys:
                await pilot.press(key)
                await pilot.pause(_SETTLE_SECONDS)
            # Without its web fonts the picture loads nothing from anywhere.
            picture = re.sub(r"@font-face \{.*?\}\s*", "", app.export_screenshot(), flags=re.DOTALL)
            (FOLDER / f"{name}.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (sample, keys) in SCENES.items():
        asyncio.run(export(name, sample, keys))
