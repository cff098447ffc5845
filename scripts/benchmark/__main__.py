"""Times ctxvet beside its peers, all in one run, and prints Markdown tables.

    python -m scripts.benchmark [--sources FOLDER] [--ccv PATH] [--cozempic PATH] [--ccusage PATH] [PART...]

Every program gets a scratch HOME. Run it without a network if you give it peers: cozempic updates itself.
"""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from ctxvet.agents.registry import KEYS

from . import commands, screens, sessions
from .timing import Home, print_columns

Made = TypeVar("Made")
_FULL_CONTEXT_TOKENS = 940_000
_COMMON_WORD = "error"


def made_apart(make: Callable[..., Made], *arguments: object) -> Made:
    """In a process of its own, or its memory would count toward the peak of each program that we start."""
    with ProcessPoolExecutor(1) as maker:
        return maker.submit(make, *arguments).result()


def claude_session(home: Home) -> Path:
    return home.folder / ".claude" / "projects" / "bench" / f"{sessions.SESSION_ID}.jsonl"


def by_size(options: argparse.Namespace, scratch: Path) -> None:
    peers = commands.Peers(options.ccv, options.cozempic, options.ccusage)
    columns = {}
    for size in options.sizes:
        home = Home(scratch / str(size), options.runs)
        path = claude_session(home)
        made_apart(sessions.grown, path, sorted(options.sources.rglob("*.jsonl")), size)
        beside_peers = commands.beside_peers(home, path, peers)
        columns[f"{size} MB"] = beside_peers | commands.every_command(home, path, _COMMON_WORD)
    print_columns(columns)


def by_agent(options: argparse.Namespace, scratch: Path) -> None:
    columns = {}
    for agent in (key for key in KEYS if key != "messages"):
        for rounds in options.rounds:
            home = Home(scratch / f"{agent}-{rounds}", options.runs)
            session = made_apart(sessions.synthetic, agent, home.folder, rounds)
            cells = commands.reading(home, session) | commands.every_command(home, session, sessions.RARE_WORD)
            columns[f"{agent}, {rounds:,} calls"] = cells
    print_columns(columns)


def in_the_app(options: argparse.Namespace, scratch: Path) -> None:
    home = Home(scratch / "app", options.runs)
    path = claude_session(home)
    made_apart(sessions.uncompacted, path, sorted(options.sources.rglob("*.jsonl")), _FULL_CONTEXT_TOKENS)
    cells = screens.with_rows(home, 3000) | screens.with_rows(home, 100_000) | screens.in_a_full_context(home, path)
    print_columns({"Result": cells})


_PARTS = {"sizes": by_size, "agents": by_agent, "app": in_the_app}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)}; by default all")
    parser.add_argument("--sources", type=Path, default=Path("sample_sessions"), help="Claude Code files to chain")
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 30, 300], help="in MB")
    parser.add_argument("--rounds", type=int, nargs="+", default=[50, 3000], help="of each agent's sessions")
    parser.add_argument("--runs", type=int, default=3)
    for peer in commands.Peers._fields:
        parser.add_argument(f"--{peer}", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ctxvet-benchmark-") as scratch:
        for part in options.parts or _PARTS:
            _PARTS[part](options, Path(scratch))


if __name__ == "__main__":
    main()
