"""Compressed copies of the sessions that compactions were made from, for when their client has deleted them.

A file is kept in segments that are named by their content, so a session that has grown costs only what is new.
"""

import hashlib
import io
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, takewhile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, Literal

from msgspec import Struct, field

from ctxvet.errors import CtxvetError

from .files import file_name, locked, read_json, remove_unfinished, write_json, write_whole
from .notes import lineage_folder

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

_SEGMENT_BYTES = 4 * 2**20
_HASHING_THREADS = 4


class DamagedCopyError(CtxvetError):
    """A kept copy is there and cannot be read, so whatever is drafted without it may lack the person's words."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: this part of a kept session is damaged; restore it, or delete it to go on without")


class _Segment(Struct, frozen=True, array_like=True):
    """A stretch of a file."""

    length: int
    sha256: str  # of the original bytes, before anything was blanked out


class Copy(Struct, frozen=True):
    """One session, as it was when it was kept."""

    source: str
    files: dict[str, list[_Segment]]  # by relative name
    kept_at: float = field(default_factory=time.time)
    version: Literal[1] = 1


class History:
    """The copies of one lineage."""

    def __init__(self, data: Path, lineage: str) -> None:
        self.folder = lineage_folder(data, lineage) / "history"

    def keep(self, source: str, event_id: str, files: Mapping[str, Path | bytes], secrets: Sequence[str] = ()) -> None:
        """Keep `files` as the session `source` at this event. Each of `secrets` is overwritten with asterisks."""
        with locked(self.folder):
            remove_unfinished(self.folder)
            latest = self.latest(source)
            known = latest.files if latest else {}
            kept = {}
            for name, content in files.items():
                with suppress(FileNotFoundError):  # the client may be tidying up
                    kept[name] = list(self._segments(content, known.get(name, []), secrets))
            write_json(self._copy_file(source, event_id), Copy(source, kept))

    def made_for(self, source: str, event_id: str) -> Copy | None:
        return read_json(self._copy_file(source, event_id), Copy)

    def latest(self, source: str) -> Copy | None:
        return max(self.copies(source), key=lambda copy: copy.kept_at, default=None)

    def copies(self, source: str = "") -> Iterator[Copy]:
        """Of one session, or of all. One that cannot be read does not hide the others."""
        for path in self.folder.glob(f"{file_name(source) if source else '*'}-*.json"):
            with suppress(CtxvetError):
                yield from filter(None, [read_json(path, Copy)])

    def unpack(self, copy: Copy) -> Path:
        """A private folder that holds the copy's files until this process ends."""
        folder = Path(_scratch_folder().name) / file_name(repr(copy))
        with locked(folder):
            for name, segments in copy.files.items():
                if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                    raise CtxvetError(f"{self.folder}: the copy of {copy.source} is damaged")
                if not (folder / name).exists():
                    write_whole(folder / name, map(self._read, segments))
        return folder

    def _segments(self, original: Path | bytes, known: list[_Segment], secrets: Sequence[str]) -> Iterator[_Segment]:
        """The known segments for as long as the file still starts with them, then new ones."""
        from concurrent.futures import ThreadPoolExecutor

        def still_holds(segment: _Segment, start: int) -> bool:
            with _opened(original) as file:
                file.seek(start)
                content = file.read(segment.length)
            if holds := hashlib.sha256(content).hexdigest() == segment.sha256:
                self._put(segment, content, secrets)
            return holds

        starts = list(accumulate((segment.length for segment in known), initial=0))
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            count = len(list(takewhile(bool, threads.map(still_holds, known, starts))))
        yield from known[:count]
        with _opened(original) as file:
            file.seek(starts[count])
            # A segment ends with a line, so that no secret is cut in two.
            while content := file.read(_SEGMENT_BYTES) + file.readline():
                yield self._put(_Segment(len(content), hashlib.sha256(content).hexdigest()), content, secrets)

    def _put(self, segment: _Segment, content: bytes, secrets: Sequence[str]) -> _Segment:
        import zstandard

        path = self._segment_file(segment)
        present = [secret.encode() for secret in secrets if secret.encode() in content]
        if path.exists() and not present:
            return segment
        if path.exists():
            content = self._read(segment)  # what was blanked out before stays so
        for secret in present:
            content = content.replace(secret, b"*" * len(secret))  # the same length, so that positions hold
        write_whole(path, [zstandard.ZstdCompressor(write_checksum=True).compress(content)])
        return segment

    def _read(self, segment: _Segment) -> bytes:
        import zstandard

        path = self._segment_file(segment)
        try:
            return zstandard.decompress(path.read_bytes())
        except zstandard.ZstdError:
            raise DamagedCopyError(path) from None

    def _segment_file(self, segment: _Segment) -> Path:
        return self.folder / f"{file_name(segment.sha256)}.zst"

    def _copy_file(self, source: str, event_id: str) -> Path:
        return self.folder / f"{file_name(source)}-{file_name(event_id)}.json"


def _opened(content: Path | bytes) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def is_unpacked(path: Path) -> bool:
    return bool(_scratch_folder.cache_info().currsize) and path.is_relative_to(_scratch_folder().name)


@cache
def _scratch_folder() -> "TemporaryDirectory[str]":
    """Python removes it when the process ends."""
    from tempfile import TemporaryDirectory

    return TemporaryDirectory(prefix="ctxvet-")
