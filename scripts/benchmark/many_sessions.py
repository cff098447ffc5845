"""Times the commands and the board over many sessions, beside the peers, and prints Markdown tables. Linux only.

    python -m scripts.benchmark.many_sessions [--sources FOLDER] [--ccusage PATH] [--codeburn COMMAND] [PART...]

The sessions are copies of the sources, each with ids of its own, spread over 20 projects and the last 28 days.
Copies of one source differ in the first line of each text, or ctxvet would count the tokens of each text only once.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from .sessions import Chain
from .timing import CTXVET, Home, beside, print_columns, seconds, spread

_PROJECTS, _DAYS = 20, 28
_SMALLEST_SOURCE, _LARGEST_SMALL_SOURCE = 9 * 2**10, 2**16
_LIVE_SESSIONS, _CALL_SECONDS, _WATCH_SECONDS = 20, 10, 20
_API_ID = re.compile(r"\b(msg|req|toolu|srvtoolu)_(?=\w{16})")
_UUID = re.compile(r'(?<=")[0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")')
_TIMESTAMP = re.compile(r'(?<="timestamp":")[0-9T:.-]{19,26}Z(?=")')
_FIRST_LINE_END = re.compile(r'(":"(?:[^"\\]++|\\[^n])*+)(?=\\n)')
_QUERIES = {"a common word": "error", "a phrase": "merge conflict", "nothing": "xyzzy plugh"}
_USAGE = (CTXVET, "usage", "--all", "--json")


def fill(home: Path, count: int, sources: list[Path], same_texts: bool) -> int:
    """Returns the bytes written."""
    texts = [text for text in map(_main_thread, sources) if '"type":"assistant"' in text]
    first, step = datetime.now(UTC) - timedelta(days=_DAYS), timedelta(days=_DAYS - 1) / count
    copies = (
        _made_distinct(texts[copy % len(texts)], 0 if same_texts else copy // len(texts)) for copy in range(count)
    )
    return sum(_write_copy(home, copy, text, first + step * copy) for copy, text in enumerate(copies))


def _made_distinct(text: str, number: int) -> str:
    return _FIRST_LINE_END.sub(rf"\1{' ' * number}", text) if number else text


def _main_thread(source: Path) -> str:
    lines = []
    for line in source.read_text(encoding="utf-8", errors="replace").split("\n"):
        with suppress(ValueError):
            record = json.loads(line)
            if not record.get("isSidechain") and record.get("type") != "summary":
                record |= {key: f"@{key}@" for key in ("sessionId", "cwd") if key in record}
                lines.append(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")
    return "".join(lines)


def _write_copy(home: Path, copy: int, text: str, start: datetime) -> int:
    session, cwd = str(uuid.uuid5(uuid.NAMESPACE_OID, str(copy))), f"/srv/project-{copy % _PROJECTS}"
    began = _TIMESTAMP.search(text)
    shift = start - datetime.fromisoformat(began[0]) if began else timedelta()
    latest, last = datetime.now(UTC) - timedelta(hours=1), start

    def moved(found: re.Match[str]) -> str:
        nonlocal last
        moment = min(datetime.fromisoformat(found[0]) + shift, latest)
        last = max(last, moment)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    text = _UUID.sub(f"{copy:08x}", _API_ID.sub(rf"\1_{copy}x", _TIMESTAMP.sub(moved, text)))
    path = home / ".claude" / "projects" / cwd.replace("/", "-") / f"{session}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.write_bytes(text.replace("@sessionId@", session).replace("@cwd@", cwd).encode(errors="replace"))
    os.utime(path, (last.timestamp(),) * 2)
    return size


def _filled(options: argparse.Namespace, folder: Path, count: int, largest: float = float("inf")) -> tuple[Home, str]:
    """A home, and its name in a table."""
    files = (path for path in sorted(options.sources.rglob("*.jsonl")) if not path.name.startswith("agent-"))
    sizes = {path: path.stat().st_size for path in files}
    sources = [path for path, size in sizes.items() if _SMALLEST_SOURCE < size < largest]
    sources = sources or [min(sizes, key=sizes.__getitem__)]
    with ProcessPoolExecutor(1) as maker:  # or its memory would count toward each program's peak
        size = maker.submit(fill, folder, count, sources, options.same_texts).result()
    return Home(folder, options.runs), f"{count:,} sessions, {size / 1e6:,.0f} MB"


def _first_run(home: Home, *command: object) -> tuple[float, str]:
    """With no index. Returns the time, and a cell that adds the processor time."""
    shutil.rmtree(home.folder / ".local" / "share" / "ctxvet", ignore_errors=True)
    return _timed(home, *command)


def _timed(home: Home, *command: object) -> tuple[float, str]:
    before = os.times()
    wall, after = home.once(*command), os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, f"{seconds(wall)} ({used:.1f} s of CPU)"


def beside_peers(options: argparse.Namespace, scratch: Path) -> None:
    home, name = _filled(options, scratch / "peers", options.count)
    cells, ccusage = {}, None
    first, cells["`usage`, first run"] = _first_run(home, *_USAGE)
    cost = json.loads(home.output.read_bytes())["cost_usd"]
    if options.codeburn:
        theirs, cell = _timed(home, *shlex.split(options.codeburn), "optimize", "--period", "30days")
        cells["`codeburn optimize`, first run"] = f"{cell}, {theirs / first:.1f}×"
    if options.ccusage:
        ccusage = home.command(options.ccusage, "claude", "session", "--offline", "--json")
        their_cost = json.loads(home.output.read_bytes())["totals"]["totalCost"]
        cells["total cost"] = f"${cost:,.2f}; ccusage ${their_cost:,.2f} ({cost / their_cost - 1:+.2%})"
    cells["`list`, first run"] = _timed(home, CTXVET, "list")[1]
    cells["`search`, first run"] = _timed(home, CTXVET, "search", _QUERIES["nothing"])[1]
    later = {"`usage`": _USAGE, "`list`": (CTXVET, "list")}
    later |= {f"`search` for {what}": (CTXVET, "search", query) for what, query in _QUERIES.items()}
    for title, command in later.items():
        ours = home.command(*command)
        cells[f"{title}, afterwards"] = f"{seconds(ours)}; ccusage {beside(ccusage, ours)}"
    index = sum(path.stat().st_size for path in home.folder.glob(".local/share/ctxvet/index/*"))
    print_columns({name: cells | {"the index": f"{index / 1e6:.0f} MB"}})


def live_board(options: argparse.Namespace, scratch: Path) -> None:
    home, name = _filled(options, scratch / "board", options.count, _LARGEST_SMALL_SOURCE)
    chains = [Chain(home.folder / ".claude" / "projects" / "live" / f"{n}.jsonl") for n in range(_LIVE_SESSIONS)]
    for chain in chains:
        for _ in range(100):
            _call(chain, 0)
    cells = {"first rows, with no index": seconds(_first_rows(home))}
    with home.terminal(CTXVET) as terminal:
        terminal.until(rf"{options.count + _LIVE_SESSIONS:,} sessions ")
        terminal.drain(3)
        idle = _share_of_core(terminal.cpu_seconds(), time.perf_counter())
        time.sleep(_WATCH_SECONDS / 2)
        cells["CPU, at rest"] = idle(terminal.cpu_seconds())
        busy, delays = _share_of_core(terminal.cpu_seconds(), time.perf_counter()), []
        for number in range(_WATCH_SECONDS * _LIVE_SESSIONS // _CALL_SECONDS):
            start = time.perf_counter()
            _call(chains[number % _LIVE_SESSIONS], (101 + number) * 1000)
            delays.append(terminal.until(f"{101 + number}k") - start)
            time.sleep(max(start + 1.01 * _CALL_SECONDS / _LIVE_SESSIONS - time.perf_counter(), 0))
        cells[f"CPU, with a call every {_CALL_SECONDS} s in each"] = busy(terminal.cpu_seconds())
        cells["from an append to its paint"] = spread(delays)
    cells["first rows, afterwards"] = seconds(home.frame(r"\d sessions", CTXVET))
    print_columns({f"The board: {_LIVE_SESSIONS} live sessions, and {name}": cells})


def _first_rows(home: Home) -> float:
    with home.terminal(CTXVET) as terminal:
        return terminal.until(r"\d sessions") - terminal.started


def _call(chain: Chain, tokens: int) -> None:
    chain.tokens = tokens or chain.tokens
    chain.say("user", "Go on.")
    chain.say("assistant", [{"type": "text", "text": "Done."}])
    chain.file.flush()


def _share_of_core(used_before: float, start: float) -> Callable[[float], str]:
    return lambda used: f"{(used - used_before) / (time.perf_counter() - start):.1%}"


_PARTS = {"peers": beside_peers, "board": live_board}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(_PARTS)}; by default all")
    parser.add_argument("--sources", type=Path, default=Path("sample_sessions"), help="Claude Code files to copy")
    parser.add_argument("--count", type=int, default=1000, help="of sessions")
    parser.add_argument("--same-texts", action="store_true", help="leave the texts of the copies equal")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ccusage", type=Path)
    parser.add_argument("--codeburn", metavar="COMMAND", help="such as 'path/to/node path/to/codeburn'")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ctxvet-benchmark-") as scratch:
        for part in options.parts or _PARTS:
            _PARTS[part](options, Path(scratch))


if __name__ == "__main__":
    main()
