"""Times the app from key to paint, and from an append to its paint."""

import time
from pathlib import Path

from . import sessions
from .terminal import Terminal
from .timing import CTXVET, Home, spread

UP = b"\x1b[A"
_SETTLED = "Would free"
_CURSOR = "▌"
# Each key, and what shows that its screen has its content.
_OPENINGS = {
    "sources": (b"S", r"\d%"),
    "conversation": (b"C", r"calls?\b"),
    "cost": (b"$", "cache"),
    "fold": (b"f", "PREVIEW"),
    "review": (b"c", "Goal"),
    "replay": (b"r", r"call \d"),
}


def _keys(terminal: Terminal, keys: tuple[bytes, ...], pattern: str, count: int = 100) -> str:
    times = []
    for number in range(count):
        times.append(terminal.respond(keys[number % len(keys)], pattern))
        terminal.drain(0.03)
    return spread(times)


def with_rows(home: Home, rows: int) -> dict[str, str]:
    path = home.folder / f"rows-{rows}.jsonl"
    chain = sessions.many_rows(path, rows)
    with home.terminal(CTXVET, path) as terminal, chain.file:
        terminal.until(_SETTLED)
        terminal.drain(2)
        moving = _keys(terminal, (UP,), _CURSOR)
        terminal.respond(b"G", _CURSOR)
        times = []
        for number in range(60):
            terminal.drain(0.1)
            chain.say("user", f"late {number} arrival")
            start = time.perf_counter()
            chain.file.flush()
            times.append(terminal.until(f"late {number} arrival") - start)
    return {f"key to paint, {rows:,} rows": moving, f"append to paint, {rows:,} rows": spread(times)}


def in_a_full_context(home: Home, path: Path) -> dict[str, str]:
    found = {}
    for name, (key, pattern) in _OPENINGS.items():
        with home.terminal(CTXVET, path) as terminal:
            terminal.until(_SETTLED)
            terminal.drain(1)
            found[f"opening the {name}, 1M tokens"] = f"{terminal.respond(key, pattern) * 1000:,.0f} ms"
    with home.terminal(CTXVET, path) as terminal:
        terminal.until(_SETTLED)
        terminal.drain(2)
        terminal.respond(b"m", "PREVIEW")
        terminal.drain(0.5)
        found["changing the preview, 1M tokens"] = _keys(terminal, (b"+", b"-"), "PREVIEW", 40)
        terminal.drain(1)
        before = terminal.cpu_seconds()
        time.sleep(10)
        found["CPU when idle"] = f"{(terminal.cpu_seconds() - before) / 10:.1%}"
    return found
