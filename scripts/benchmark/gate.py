"""Times the gate in the real Claude Code, on a context of about 200k tokens.

    python -m scripts.benchmark.gate

It needs what the client's tests need: CTXVET_TEST_CLIENT, tmux, and a network of loopback alone.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

RUNS = 5
CALLS, LINES = 120, 200
TRIGGER = 200_000

rigs: Any = import_module("tests.support.rig")
gated: Any = import_module("tests.support.gated")


def moment_of(probe: Callable[[], object]) -> float:
    while not probe():
        time.sleep(0.01)
    return time.monotonic()


def one_run(folder: Path) -> tuple[float, float]:
    """Seconds from the end of the call that meets the trigger to the dialog, and from Enter to the next request."""
    with rigs.Rig(folder) as rig:
        places = {"CLAUDE_CONFIG_DIR": rig.cfg, "CTXVET_HOME": folder / "data", "CTXVET_CONFIG": folder / "config.toml"}
        environment = os.environ | {name: str(path) for name, path in places.items()}
        install = [sys.executable, "-m", "ctxvet", "gate", "install", "--agent", "claude-code"]
        subprocess.run(install, env=environment, check=True, capture_output=True)
        client = gated.Client(rig, None, "--model", "claude-sonnet-4-6[1m]", "--autocompact", str(TRIGGER + 33_000))
        with client.terminal:
            calls = [gated.read_call(rig, f"module{number}", LINES) for number in range(CALLS)]
            rounds = [
                rigs.reply(*calls[start : start + 4], tokens=20_000 + start * 1350) for start in range(0, CALLS, 4)
            ]
            last_call = rigs.reply(rigs.tool("Bash", command="sleep 4; touch done"), tokens=TRIGGER + 1000)
            client.begin("Read all modules.", *rounds, last_call)
            triggered = moment_of((rig.cwd / "done").exists)
            asked = moment_of(lambda: re.search(gated.DIALOG, client.screen))
            time.sleep(2)  # as long as it takes to read it
            sent = len(gated.requests(rig, "main"))
            client.press("Enter")
            approved = time.monotonic()
            return asked - triggered, moment_of(lambda: len(gated.requests(rig, "main")) > sent) - approved


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [one_run(Path(folder) / str(number)) for number in range(RUNS)]
    print("| Measure | Median | Best |\n|---|---|---|")
    for name, times in zip(("trigger to dialog", "approval to the next request"), zip(*runs, strict=True), strict=True):
        print(f"| {name} | {median(times):.2f} s | {min(times):.2f} s |")


if __name__ == "__main__":
    main()
