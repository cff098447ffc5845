"""Finds Codex's rollouts. One is named `rollout-TIME-THREAD[_SEGMENT].jsonl`; a revert opens a new segment."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import msgspec

from ctxvet.agents.agent import Discovered, transcripts_in
from ctxvet.session.reference import UUID_SHAPE, SessionRef
from ctxvet.store.places import same_path
from ctxvet.text import one_line
from ctxvet.transcripts.lines import LineFile, decode_line

COMPRESSED = ".zst"
UUID = re.compile(UUID_SHAPE)
_STORES = ("sessions", "archived_sessions")
_SUFFIXES = (".jsonl", ".jsonl" + COMPRESSED)
_FILES_OPENED = 200
_HEAD_BYTES = 2**16
_FOLDER = re.compile(rb'"cwd": ?("(?:[^"\\\x00-\x1f]|\\["\\/]|\\u[0-9a-fA-F]{4})*")')
_STARTED_BY_PROGRAM = re.compile(rb'"source": ?\{"(?:subagent|internal)"')


class _Named(msgspec.Struct):
    """A line of Codex's index of names. A later one replaces an earlier."""

    id: str
    thread_name: str


def sessions(agent: str, home: Path, project: Path) -> Iterator[Discovered]:
    """The live file of each thread. Codex files them by day, so the project shows only in a file's first line."""
    by_age = sorted(_rollouts(home), key=lambda found: _age_order(found[0]))
    live = {thread_id(path): (path, modified) for path, modified in by_age}
    newest_first = sorted(live.items(), key=lambda entry: -entry[1][1])
    for number, (thread, (path, modified)) in enumerate(newest_first):
        head = read_head(path) if number < _FILES_OPENED else b""
        folder = _FOLDER.search(head)
        nearby = folder is not None and same_path(json.loads(folder[1].decode(errors="replace")), project)
        is_subagent = _STARTED_BY_PROGRAM.search(head) is not None
        yield Discovered(SessionRef(agent, path), thread, modified, nearby, is_subagent)


def thread_id(path: Path) -> str:
    return next(iter(UUID.findall(path.name)), path.name.partition(".")[0])


def segment_id(path: Path) -> str:
    return "".join(UUID.findall(path.name)[-1:])


def new_rollout(home: Path, thread: str) -> Path:
    """Where Codex would put a thread that starts now."""
    now = datetime.now()
    return home / _STORES[0] / f"{now:%Y/%m/%d}" / f"rollout-{now:%Y-%m-%dT%H-%M-%S}-{thread}.jsonl"


def thread_name(home: Path, thread: str, is_approved: bool = False) -> str:
    """The name that the person or Codex gave a thread.

    Codex names an approved thread after the first prompt typed into it, such as "go on". That name is passed over.
    """
    index = home / "session_index.jsonl"
    try:
        names = _thread_names(index, index.stat().st_size).get(thread, [])
    except OSError:
        return ""
    names = names[1:] if is_approved else names
    return one_line(names[-1], 100) if names else ""


def is_in_store(path: Path, home: Path) -> bool:
    return any(path.resolve().is_relative_to((home / store).resolve()) for store in _STORES)


def rollouts_named(segment: str, near: Path, home: Path) -> Iterator[Path]:
    """Files whose last id is `segment`: beside `near`, in the store that holds it, and in `home`."""
    if not UUID.fullmatch(segment):
        return
    names = tuple(segment + suffix for suffix in _SUFFIXES)
    yield from (path for path, _ in transcripts_in(near.parent, names))
    holders = [folder.parent for folder in near.parents if folder.name in _STORES]
    for folder in dict.fromkeys([*holders[:1], home]):
        yield from (path for path, _ in _rollouts(folder, names))


def successor(path: Path, folders: set[Path]) -> Path | None:
    """The segment in `folders` that a revert has put in the place of `path`."""
    thread = thread_id(path)
    if not UUID.fullmatch(thread):
        return None
    segments = (other for folder in folders for other in folder.glob(f"rollout-*-{thread}_*.jsonl"))
    newest = max([path, *segments], key=_age_order)
    return None if newest == path else newest


def newest_segment(path: Path) -> Path:
    """Looks through the whole store that holds `path`."""
    stores = [folder for folder in path.parents if folder.name in _STORES]
    return successor(path, {Path(day) for store in stores[:1] for day, _, _ in os.walk(store)}) or path


def read_head(path: Path) -> bytes:
    """Returns the first line, and nothing for a file that cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        if not path.name.endswith(COMPRESSED):
            return file.readline(_HEAD_BYTES)
        import zstandard

        with suppress(zstandard.ZstdError):
            return zstandard.ZstdDecompressor().stream_reader(file).read(_HEAD_BYTES).partition(b"\n")[0]
    return b""


@lru_cache(maxsize=1)
def _thread_names(index: Path, size: int) -> dict[str, list[str]]:
    decode = msgspec.json.Decoder(_Named).decode
    names: dict[str, list[str]] = {}
    for at, line in LineFile(index).forward(0, size):
        for _, _, named in decode_line(decode, at, line)[0]:
            names.setdefault(named.id, []).append(named.thread_name)
    return names


def _rollouts(home: Path, suffixes: tuple[str, ...] = _SUFFIXES) -> Iterator[tuple[Path, float]]:
    for store in _STORES:
        for day, _, _ in os.walk(home / store):
            yield from transcripts_in(Path(day), suffixes)


def _age_order(path: Path) -> tuple[bool, str, bool]:
    """Names sort by time. While Codex compresses or unpacks a file, the plain one counts."""
    name = path.name.partition(".")[0]
    return "_" in name, name, not path.name.endswith(COMPRESSED)
