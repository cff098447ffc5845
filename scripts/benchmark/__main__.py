"""Times ctxvet beside its peers, all in one run, and prints Markdown tables.

    python -m scripts.benchmark [--sources FOLDER] [--ccv PATH] [--cozempic PATH] [--ccusage PATH]

Every program gets a scratch HOME. Run it without a network if you give it peers: cozempic updates itself.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median, quantiles

from . import sessions
from .terminal import Terminal

CTXVET = str(Path(sys.executable).with_name("ctxvet"))
BARE_APP = (
    "from textual.app import App\nfrom textual.widgets import Static\n"
    "class Bare(App):\n    def compose(self): yield Static('ready')\nBare().run()"
)
POPULATED = r"Messages [1-9]"
DOWN, UP = b"\x1b[B", b"\x1b[A"
_SLOW_SECONDS = 4


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.sources = sorted(options.sources.rglob("*.jsonl"))

    def environment(self, name: str) -> dict[str, str]:
        home = self.scratch / name
        quiet = {f"COZEMPIC_NO_{what}": "1" for what in ("AUTO_UPDATE", "TELEMETRY", "AUTO_INIT", "GLOBAL_INIT")}
        return quiet | {"HOME": str(home), "PATH": os.defpath, "TERM": "xterm-256color", "LANG": "C.UTF-8"}

    def path(self, name: str) -> Path:
        return self.scratch / name / ".claude" / "projects" / "bench" / f"{sessions.SESSION_ID}.jsonl"

    def repeated(self, measure: Callable[[], float]) -> float:
        first = measure()
        return first if first > _SLOW_SECONDS else median(measure() for _ in range(self.options.runs))

    def frame(self, name: str, pattern: str, *command: object) -> float:
        def once() -> float:
            with Terminal(list(map(str, command)), self.environment(name)) as terminal:
                return terminal.until(pattern) - terminal.started

        return self.repeated(once)

    def command(self, name: str, *command: object) -> tuple[float, float]:
        """Seconds and peak MiB."""
        peaks = []

        def once() -> float:
            start = time.perf_counter()
            with (self.scratch / "output").open("wb") as output:
                child = subprocess.Popen(
                    list(map(str, command)),
                    env=self.environment(name),
                    stdout=output,
                    stderr=subprocess.DEVNULL,
                )
                _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise SystemExit(f"failed: {command}")
            peaks.append(usage.ru_maxrss / 1024)
            return time.perf_counter() - start

        return self.repeated(once), max(peaks)

    def by_size(self) -> None:
        options = self.options
        print("| Session | First frame | × bare app | ccv | `report` | cozempic ", end="")
        print("| `--history` | ccusage | `draft` | `approve` |")
        print("|---" * 10 + "|")
        for size in [*options.sizes, 0]:
            name = f"{size} MB" if size else "1M tokens"
            path = self.path(name)
            # In a process of its own, or its memory would count toward the peak of each program that it starts.
            with ProcessPoolExecutor(1) as maker:
                maker.submit(
                    sessions.grown if size else sessions.uncompacted, path, self.sources, size or 940_000
                ).result()
            frame = self.frame(name, POPULATED, CTXVET, path)
            bare = self.frame(name, "ready", sys.executable, "-c", BARE_APP)
            report = self.command(name, CTXVET, "report", path)[0]
            history, peak = self.command(name, CTXVET, "report", path, "--history")
            drafting = self.command(name, CTXVET, "draft", path)[0]
            draft = shutil.copy(self.scratch / "output", self.scratch / "draft.md")
            approving = self.command(name, CTXVET, "approve", draft, "--out", self.scratch / "approved")[0]
            peers = size <= options.peers_up_to
            ccv = options.ccv and peers and self.frame(name, "(?i)assistant|user", options.ccv, path)
            cozempic = options.cozempic and peers and self.command(name, options.cozempic, "diagnose", path)[0]
            ccusage = (
                options.ccusage and self.command(name, options.ccusage, "claude", "session", "--offline", "--json")[0]
            )
            cells = [
                name,
                f"{frame:.2f} s",
                f"{frame / bare:.2f}",
                _beside(ccv, frame),
                f"{report:.2f} s",
                _beside(cozempic, report),
            ]
            cells += [
                f"{history:.2f} s, {peak:.0f} MiB",
                _beside(ccusage, history),
                f"{drafting:.2f} s",
                f"{approving:.2f} s",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)

    def keys(self, terminal: Terminal, keys: tuple[bytes, ...], pattern: str, count: int = 100) -> str:
        times = []
        for number in range(count):
            times.append(terminal.respond(keys[number % len(keys)], pattern))
            terminal.drain(0.03)
        return _p95(times)

    def with_rows(self, rows: int) -> None:
        chain = sessions.many_rows(self.path("rows"), rows)
        with Terminal([CTXVET, str(self.path("rows"))], self.environment("rows")) as terminal, chain.file:
            terminal.until("from memory")
            terminal.drain(2)
            print(f"| key to paint, {rows:,} rows | {self.keys(terminal, (UP,), '▌')} |")
            terminal.respond(b"G", "▌")
            times = []
            for number in range(60):
                terminal.drain(0.1)
                chain.say("user", f"late {number} arrival")
                start = time.perf_counter()
                chain.file.flush()
                times.append(terminal.until(f"late {number} arrival") - start)
            print(f"| append to paint, {rows:,} rows | {_p95(times)} |")

    def in_the_app(self) -> None:
        print("\n| In the app | Result |\n|---|---|")
        for rows in (3000, 100_000):
            self.with_rows(rows)
        name = f"{self.options.sizes[-1]} MB"
        with Terminal([CTXVET, str(self.path(name))], self.environment(name)) as terminal:
            terminal.until("indexing [1-9]")
            print(f"| key to paint while {name} is indexed | {self.keys(terminal, (UP, DOWN), '▌', 40)} |")
        with Terminal([CTXVET, str(self.path("1M tokens"))], self.environment("1M tokens")) as terminal:
            terminal.until("from memory")
            terminal.drain(2)
            terminal.respond(b"m", "PREVIEW")
            terminal.drain(0.5)
            print(f"| preview toggle, 1M tokens | {self.keys(terminal, (b'+', b'-'), 'PREVIEW', 40)} |")
            terminal.drain(1)
            before = terminal.cpu_seconds()
            time.sleep(10)
            print(f"| CPU when idle | {(terminal.cpu_seconds() - before) / 10:.1%} |")
        folder = self.path("picker").parent
        folder.mkdir(parents=True)
        for number in range(2000):
            (folder / f"{number}.jsonl").symlink_to(self.sources[number % len(self.sources)].resolve())
        frame, bare = (
            self.frame("picker", r"\d sessions", CTXVET),
            self.frame("picker", "ready", sys.executable, "-c", BARE_APP),
        )
        print(f"| picker's first rows, 2,000 sessions | {frame:.2f} s, {frame / bare:.2f}× a bare app |")
        print(f"| `list`, 2,000 sessions | {self.command('picker', CTXVET, 'list')[0]:.2f} s |")


def _beside(theirs: float | None, ours: float) -> str:
    return f"{theirs:.2f} s ({theirs / ours:.1f}×)" if theirs else "not run"


def _p95(seconds: list[float]) -> str:
    return f"median {median(seconds) * 1000:.0f} ms, p95 {quantiles(seconds, n=20)[-1] * 1000:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--sources", type=Path, default=Path("sample_sessions"), help="Claude Code transcripts to chain"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 30, 300, 1000], help="in MB")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peers-up-to", type=int, default=1000, metavar="MB")
    for peer in ("ccv", "cozempic", "ccusage"):
        parser.add_argument(f"--{peer}", type=Path)
    with tempfile.TemporaryDirectory(prefix="ctxvet-benchmark-") as scratch:
        bench = Bench(parser.parse_args(), Path(scratch))
        bench.by_size()
        bench.in_the_app()


if __name__ == "__main__":
    main()
