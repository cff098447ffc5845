"""Finds Codex's rollouts. One is named `rollout-TIME-THREAD[_SEGMENT].jsonl`; a revert opens a new segment."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path

import zstandard

from ctxvet.agents.agent import Discovered, transcripts_in
from ctxvet.session.reference import UUID_SHAPE, SessionRef
from ctxvet.store.places import same_path
from ctxvet.text import one_line
from ctxvet.transcripts.fields import parse, string
from ctxvet.transcripts.lines import MAX_LINE, records_on

from .records import SessionMeta, decode

COMPRESSED = ".zst"
UUID = re.compile(UUID_SHAPE)
_STORES = ("sessions", "archived_sessions")
_SUFFIXES = (".jsonl", ".jsonl" + COMPRESSED)
_FILES_OPENED = 200
_OPENING_LINES = 5


def sessions(agent: str, home: Path, project: Path) -> Iterator[Discovered]:
    """Yields the live file of each thread. Codex files them by day, so only a first line names the project."""
    by_age = sorted(_rollouts(home), key=lambda found: _age_order(found[0]))
    live = {thread_id(path): (path, modified) for path, modified in by_age}
    newest_first = sorted(live.items(), key=lambda entry: -entry[1][1])
    for number, (thread, (path, modified)) in enumerate(newest_first):
        about = first_thread(path) if number < _FILES_OPENED else SessionMeta()
        nearby = bool(about.cwd and same_path(about.cwd, project))
        yield Discovered(SessionRef(agent, path), thread, modified, nearby, about.started_by_program)


def thread_id(path: Path) -> str:
    return next(iter(UUID.findall(path.name)), path.name.partition(".")[0])


def segment_id(path: Path) -> str:
    return "".join(UUID.findall(path.name)[-1:])


def new_rollout(home: Path, thread: str) -> Path:
    """Returns where Codex would put a thread that starts now."""
    now = datetime.now()
    return home / _STORES[0] / f"{now:%Y/%m/%d}" / f"rollout-{now:%Y-%m-%dT%H-%M-%S}-{thread}.jsonl"


def thread_name(home: Path, thread: str, is_approved: bool = False) -> str:
    """Returns the name that the person or Codex gave a thread.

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
    """Yields the files whose last id is `segment`: beside `near`, in the store that holds it, and in `home`."""
    if not UUID.fullmatch(segment):
        return
    names = tuple(segment + suffix for suffix in _SUFFIXES)
    yield from (path for path, _ in transcripts_in(near.parent, names))
    holders = [folder.parent for folder in near.parents if folder.name in _STORES]
    for folder in dict.fromkeys([*holders[:1], home]):
        yield from (path for path, _ in _rollouts(folder, names))


def successor(path: Path, folders: set[Path]) -> Path | None:
    """Returns the segment in `folders` that a revert has put in the place of `path`."""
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


def first_thread(path: Path) -> SessionMeta:
    """Returns what a rollout says about itself, which is nothing where it cannot be read."""
    with suppress(OSError, zstandard.ZstdError), path.open("rb") as stored:
        file = io.BufferedReader(zstandard.open(stored)) if path.name.endswith(COMPRESSED) else stored
        for line in islice(iter(lambda: file.readline(MAX_LINE), b""), _OPENING_LINES):
            for _, _, record in records_on(decode, 0, line):
                if isinstance(record.payload, SessionMeta):
                    return record.payload
    return SessionMeta()


@lru_cache(maxsize=1)
def _thread_names(index: Path, size: int) -> dict[str, list[str]]:
    """A later name of a thread replaces an earlier one."""
    names: dict[str, list[str]] = {}
    for named in map(parse, index.read_bytes().splitlines()):
        names.setdefault(string(named, "id"), []).append(string(named, "thread_name"))
    return names


def _rollouts(home: Path, suffixes: tuple[str, ...] = _SUFFIXES) -> Iterator[tuple[Path, float]]:
    for store in _STORES:
        for day, _, _ in os.walk(home / store):
            yield from transcripts_in(Path(day), suffixes)


def _age_order(path: Path) -> tuple[bool, str, bool]:
    """Ids sort by time, unlike the local time in a name. While Codex packs or unpacks a file, the plain one counts."""
    return "_" in path.name, segment_id(path), not path.name.endswith(COMPRESSED)
