"""Compressed copies of the sessions that compactions were made from, for when their client has deleted them.

A file is kept in segments that are named by their content, so a session that has grown costs only what is new.
"""

import hashlib
import io
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

import zstandard
from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.errors import CtxvetError

from .files import file_name, link_or_copy, locked, read_json, remove_unfinished, write_json, write_whole
from .removed import RemovedSecrets
from .scratch import scratch_folder

_SEGMENT_BYTES = 4 * 2**20


class DamagedCopyError(CtxvetError):
    """A kept copy is there and cannot be read, so whatever is drafted without it may lack the person's words."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: this part of a kept session is damaged; restore it, or delete it to go on without")


class _Segment(Struct, frozen=True, array_like=True):
    """A stretch of a file."""

    length: int
    sha256: str  # of the original bytes, before anything was blanked out


class Copy(Struct, frozen=True):
    """One session, as it was when it was last kept. It stands for every earlier copy that it only adds to."""

    source: str
    files: dict[str, list[_Segment]] = {}  # by relative name
    stamps: dict[str, tuple[int, int]] = {}  # each file's inode, and a number that changes with its content
    events: tuple[str, ...] = ()  # the hashed ids of the events that it was kept for
    lineage: str = ""
    session: str = ""
    kept_at: float = field(default_factory=time.time)
    version: Literal[1] = 1

    @property
    def session_id(self) -> str:
        """Version 0.2 noted none, but every client ends a session's name with it."""
        return self.session or re.findall(r"ses_\w+$|[\w-]{0,36}$", self.source.split(".jsonl")[0])[0]

    def is_named(self, name: str) -> bool:
        """Whether `name` is the session's path, its id or the start of that."""
        return bool(name) and (self.session_id.startswith(name) or self.source == str(Path(name).absolute()))


class _Dropped(Struct):
    """dropped.json"""

    items: set[str]
    version: Literal[1] = 1


class KeptHistory:
    """The copies of one lineage."""

    def __init__(self, lineage_folder: Path) -> None:
        self.folder = lineage_folder / "history"
        self._data = lineage_folder.parents[1]

    def keep(self, copy: Copy, event_id: str, files: Mapping[str, Path | bytes]) -> None:
        """Keeps `files` as the session that `copy` describes, less any secret that was removed."""
        blank = RemovedSecrets(self._data).blank_bytes
        with locked(self.folder):
            remove_unfinished(self.folder)
            last = self.latest(copy.source) or Copy(copy.source)
            kept, stamps = {}, {}
            for name, content in files.items():
                with suppress(FileNotFoundError):  # the client may be tidying up
                    stamps[name] = _stamp(content)
                    kept[name] = _still_held(content, last.files.get(name, []), last.stamps.get(name), stamps[name])
                    kept[name] += self._put_rest(content, kept[name], blank)
            events: tuple[str, ...] = (file_name(event_id or str(copy.kept_at)),)
            if all(kept.get(name, old)[: len(old)] == old for name, old in last.files.items()):
                kept, events = last.files | kept, last.events + events
            write_json(self._copy_file(copy.source, events[0]), replace(copy, files=kept, stamps=stamps, events=events))

    def made_for(self, source: str, event_id: str) -> Copy | None:
        return next((copy for copy in self.copies(source) if file_name(event_id) in copy.events), None)

    def latest(self, source: str) -> Copy | None:
        return max(self.copies(source), key=lambda copy: copy.kept_at, default=None)

    def copies(self, source: str = "") -> Iterator[Copy]:
        """Yields those of one session, or of all. One that cannot be read does not hide the others."""
        for path in self.folder.glob(f"{file_name(source) if source else '*'}-*.json"):
            with suppress(CtxvetError):
                if copy := read_json(path, Copy):
                    # Version 0.2 named the event only in the file's name.
                    yield replace(copy, events=copy.events or (path.stem.partition("-")[2],))

    def contents(self, copy: Copy) -> Iterator[bytes]:
        """Yields all that the copy holds, some whole lines at a time."""
        return (_read(self._segment_file(segment)) for segments in copy.files.values() for segment in segments)

    def unpack(self, copy: Copy) -> Path:
        """Returns a private folder that holds the copy's files until this process ends. Equal files are one."""
        scratch = scratch_folder()
        folder = scratch / file_name(repr(copy))
        with locked(folder):
            for name, segments in copy.files.items():
                if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                    raise CtxvetError(f"{self.folder}: the copy of {copy.source} is damaged")
                unpacked = scratch / file_name(repr(segments))
                if not unpacked.exists():
                    write_whole(unpacked, map(_read, map(self._segment_file, segments)), sync=False)
                if not (folder / name).exists():
                    link_or_copy(unpacked, folder / name)
        return folder

    def rewrite(self, change: Callable[[bytes], bytes]) -> None:
        """Changes the text of every copy. `change` must keep its length, so that positions still hold."""
        for path in self.folder.glob("*.zst"):
            with locked(self.folder), suppress(DamagedCopyError):
                content = _read(path)
                if (changed := change(content)) != content:
                    _write(path, changed)

    def dropped(self) -> set[str]:
        """Returns the keys of the items that the person dropped without a copy."""
        found = read_json(self.folder / "dropped.json", _Dropped)
        return found.items if found else set()

    def note_dropped(self, keys: Iterable[str]) -> None:
        with locked(self.folder):
            write_json(self.folder / "dropped.json", _Dropped({*self.dropped(), *keys}))

    def _put_rest(
        self, original: Path | bytes, held: list[_Segment], blank: Callable[[bytes], bytes]
    ) -> Iterator[_Segment]:
        with _opened(original) as file:
            file.seek(sum(segment.length for segment in held))
            # A segment ends with a line, so that no secret is cut in two.
            while content := file.read(_SEGMENT_BYTES) + file.readline():
                segment = _Segment(len(content), hashlib.sha256(content).hexdigest())
                if not self._segment_file(segment).exists():
                    _write(self._segment_file(segment), blank(content))
                yield segment

    def _segment_file(self, segment: _Segment) -> Path:
        return self.folder / f"{file_name(segment.sha256)}.zst"

    def _copy_file(self, source: str, event: str) -> Path:
        return self.folder / f"{file_name(source)}-{Path(event).name}.json"


def histories(data: Path, source: str = "") -> list[KeptHistory]:
    """Returns those that hold a copy of the session `source`, or of any."""
    files = data.glob(f"lineages/*/history/{file_name(source) if source else '*'}-*.json")
    return [KeptHistory(folder) for folder in sorted({path.parents[1] for path in files})]


def _still_held(
    original: Path | bytes, known: list[_Segment], before: tuple[int, int] | None, now: tuple[int, int]
) -> list[_Segment]:
    """Returns the known segments that the file still starts with. Of a file that was appended to, it reads one."""
    is_same_file = isinstance(original, Path) and before is not None and before[0] == now[0]
    if is_same_file and before == now:
        return list(known)
    with _opened(original) as file:

        def holds(segment: _Segment) -> bool:
            return hashlib.sha256(file.read(segment.length)).hexdigest() == segment.sha256

        length = sum(segment.length for segment in known)
        if is_same_file and known and file.seek(0, os.SEEK_END) > length:
            file.seek(length - known[-1].length)
            if holds(known[-1]):
                return list(known)
        file.seek(0)
        return list(takewhile(holds, known))


def _stamp(content: Path | bytes) -> tuple[int, int]:
    if isinstance(content, bytes):
        return 0, 0
    status = content.stat()
    return status.st_ino, status.st_mtime_ns + status.st_size


def _opened(content: Path | bytes) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _read(path: Path) -> bytes:
    try:
        return zstandard.decompress(path.read_bytes())
    except zstandard.ZstdError:
        raise DamagedCopyError(path) from None


def _write(path: Path, content: bytes) -> None:
    write_whole(path, [zstandard.ZstdCompressor(write_checksum=True).compress(content)])
