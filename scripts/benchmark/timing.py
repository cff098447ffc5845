"""Runs programs in scratch HOMEs, and times them from outside."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median, quantiles

from .terminal import Terminal

CTXVET = str(Path(sys.executable).with_name("ctxvet"))
POPULATED = "▌"  # the cursor on a message
_SLOW_SECONDS = 4
_PEER_OFF = {f"COZEMPIC_NO_{what}": "1" for what in ("AUTO_UPDATE", "TELEMETRY", "AUTO_INIT", "GLOBAL_INIT")}


class Home:
    """One scratch HOME. A time is the median of several runs after a first one, unless that was slow."""

    def __init__(self, folder: Path, runs: int) -> None:
        self.folder, self.runs = folder, runs
        self.output = folder / "output"
        self.peak_mebibytes = 0.0  # of the last command
        folder.mkdir(parents=True, exist_ok=True)
        path = os.pathsep.join([str(folder / "bin"), os.defpath])
        self.environment = _PEER_OFF | {"HOME": str(folder), "PATH": path, "TERM": "xterm-256color", "LANG": "C.UTF-8"}

    def terminal(self, *command: object) -> Terminal:
        return Terminal(list(map(str, command)), self.environment)

    def frame(self, pattern: str, *command: object) -> float:
        def once() -> float:
            with self.terminal(*command) as terminal:
                return terminal.until(pattern) - terminal.started

        return self._repeated(once)

    def command(self, *command: object) -> float:
        return self._repeated(lambda: self.once(*command))

    def once(self, *command: object) -> float:
        words = list(map(str, command))
        start = time.perf_counter()
        with self.output.open("wb") as output:
            child = subprocess.Popen(words, env=self.environment, stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"failed: {words}")
        self.peak_mebibytes = usage.ru_maxrss / 1024
        return time.perf_counter() - start

    def keep_output(self, name: str) -> Path:
        return Path(shutil.copy(self.output, self.folder / name))

    def _repeated(self, measure: Callable[[], float]) -> float:
        first = measure()
        return measure() if first > _SLOW_SECONDS else median(measure() for _ in range(self.runs))


def seconds(value: float) -> str:
    return f"{value:.2f} s"


def beside(theirs: float | None, ours: float) -> str:
    return f"{theirs:.2f} s ({theirs / ours:.1f}×)" if theirs else "not run"


def spread(times: list[float]) -> str:
    return f"median {median(times) * 1000:.0f} ms, p95 {quantiles(times, n=20)[-1] * 1000:.0f} ms"


def print_columns(columns: dict[str, dict[str, str]]) -> None:
    """A Markdown table. Each column maps the name of a row to its cell."""
    rows = dict.fromkeys(name for cells in columns.values() for name in cells)
    _print_row(["", *columns])
    _print_row(["---"] * (len(columns) + 1))
    for name in rows:
        _print_row([name, *(cells.get(name, "") for cells in columns.values())])
    print(flush=True)


def _print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |")
