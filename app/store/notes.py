"""What is kept for a session lineage between compactions: memory, pins, drafts, the breaker."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ctxvet.checkpoint.authorship import pin_fingerprint

from .files import file_name, read_json, read_text, write_json, write_whole

_MEMORY_HEADER = "<!-- ctxvet memory, version 1 -->\n"
_FINGERPRINTS_KEPT = 20_000


class _Pins(Struct):
    pins: dict[str, str]
    version: Literal[1] = 1


class _Drafted(Struct):
    fingerprints: list[str]
    version: Literal[1] = 1


class _Failures(Struct):
    failures: int
    version: Literal[1] = 1


class Notes:
    def __init__(self, root: Path, lineage: str) -> None:
        self.folder = root / "lineages" / file_name(lineage)
        self.memory_file = self.folder / "memory.md"

    def memory(self) -> str:
        return read_text(self.memory_file).removeprefix(_MEMORY_HEADER) if self.memory_file.exists() else ""

    def save_memory(self, notes: str) -> None:
        write_whole(self.memory_file, [(_MEMORY_HEADER + notes).encode()])

    def pins(self) -> dict[str, str]:
        """Pinned texts, by the id of the item that each came from."""
        return found.pins if (found := read_json(self.folder / "pins.json", _Pins)) else {}

    def save_pins(self, pins: dict[str, str]) -> None:
        self.add_drafted(map(pin_fingerprint, pins.values()))  # so that a retired pin is known, and goes
        write_json(self.folder / "pins.json", _Pins(pins))

    def drafted(self) -> list[str]:
        """Fingerprints of the entries that drafts were given. Any other entry is a person's."""
        return found.fingerprints if (found := read_json(self.folder / "drafted.json", _Drafted)) else []

    def add_drafted(self, fingerprints: Iterable[str]) -> None:
        known = self.drafted()
        if new := sorted(set(fingerprints).difference(known)):
            write_json(self.folder / "drafted.json", _Drafted([*known[-_FINGERPRINTS_KEPT:], *new]))

    def failures(self) -> int:
        """Automatic drafts that failed in a row."""
        return found.failures if (found := read_json(self.folder / "breaker.json", _Failures)) else 0

    def save_failures(self, count: int) -> None:
        write_json(self.folder / "breaker.json", _Failures(count))

    def draft_file(self, session_id: str) -> Path:
        return self.folder / f"draft-{file_name(session_id)[:8]}.md"
