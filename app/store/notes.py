"""What is kept for a session lineage between compactions: memory, pins, drafts, the breaker."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from .files import file_name, locked, read_json, read_text, write_json, write_whole

_MEMORY_HEADER = "<!-- ctxvet memory, version 1 -->\n"


class Content(Struct, frozen=True):
    """A lineage's notes at one moment."""

    memory: str
    pins: dict[str, str]  # texts, by the id of the item that each came from
    failures: int  # automatic drafts that failed in a row


class _Pins(Struct):
    """pins.json"""

    pins: dict[str, str]
    version: Literal[1] = 1


class _Drafted(Struct):
    """drafted.json"""

    fingerprints: list[str]
    version: Literal[1] = 1


class _Failures(Struct):
    """breaker.json"""

    failures: int
    version: Literal[1] = 1


class _Landing(Struct):
    """What one approval changed, so that undo can change it back."""

    memory_before: str
    memory_after: str
    number: int = 0  # its place among the lineage's landings
    checkpoint: str = ""
    retired: list[str] = []
    undone: bool = False
    version: Literal[1] = 1


def lineage_folder(data: Path, lineage: str) -> Path:
    return data / "lineages" / file_name(lineage)


class Notes:
    """Reads a lineage's notes from disk each time, and changes them only under a lock."""

    def __init__(self, data: Path, lineage: str, ancestors: Sequence[str] = ()) -> None:
        """A fork has the notes of the lineages that it came from, nearest first, until it changes its own."""
        self.folder = lineage_folder(data, lineage)
        self._folders = [self.folder, *(lineage_folder(data, ancestor) for ancestor in ancestors)]

    def memory(self) -> str:
        path = self._nearest("memory.md")
        return read_text(path).removeprefix(_MEMORY_HEADER) if path.exists() else ""

    def pins(self) -> dict[str, str]:
        found = read_json(self._nearest("pins.json"), _Pins)
        return found.pins if found else {}

    def drafted(self) -> list[str]:
        """Fingerprints of the entries that the first release drafted. Later checkpoints carry their own."""
        found = read_json(self._nearest("drafted.json"), _Drafted)
        return found.fingerprints if found else []

    def failures(self) -> int:
        found = read_json(self.folder / "breaker.json", _Failures)
        return found.failures if found else 0

    def read(self) -> Content:
        return Content(self.memory(), self.pins(), self.failures())

    def draft_file(self, session_id: str) -> Path:
        return self.folder / f"draft-{file_name(session_id)[:8]}.md"

    def update(self, change: Callable[[Content], Content]) -> Content:
        """The one writer. `change` gets the notes as they are now, and nobody else writes until it returns."""
        with locked(self.folder):
            old = self.read()
            new = change(old)
            self._write(old, new)
        return new

    def inherit(self) -> None:
        """Makes a fork's notes its own. The sessions that are made from it have them, and none that its parent adds."""
        if len(self._folders) == 1:
            return
        with locked(self.folder):
            write_json(self.folder / "pins.json", _Pins(self.pins()))
            write_whole(self.folder / "memory.md", [(_MEMORY_HEADER + self.memory()).encode()])
            if drafted := self.drafted():
                write_json(self.folder / "drafted.json", _Drafted(drafted))

    def pin(self, pins: Mapping[str, str]) -> Content:
        return self.update(lambda notes: replace(notes, pins={**notes.pins, **pins}))

    def unpin(self, ids: Iterable[str]) -> Content:
        gone = set(ids)
        return self.update(
            lambda notes: replace(notes, pins={id: text for id, text in notes.pins.items() if id not in gone})
        )

    def edit_memory(self, seen: str, edited: str) -> str:
        """Save an editor's change from `seen` to `edited`. Returns the memory, with what others changed meanwhile."""
        from ctxvet.checkpoint.memory import merge  # It takes 20 ms to import, and most callers only read.

        return self.update(lambda notes: replace(notes, memory=merge(seen, edited, notes.memory))).memory

    def land(self, event_id: str, checkpoint: str, retired: Iterable[str]) -> None:
        """Take in an approved checkpoint, once. `retired` holds fingerprints of the rules that were deleted from it."""
        from ctxvet.checkpoint.memory import remember

        record, rules = self._landing_file(event_id), list(retired)

        def change(notes: Content) -> Content:
            if record.exists():
                return notes
            memory = remember(notes.memory, checkpoint, rules)
            write_json(record, _Landing(notes.memory, memory, len(self._landing_files()), checkpoint, rules))
            return replace(notes, memory=memory)

        self.update(change)

    def has_landed(self, event_id: str) -> bool:
        return self._landing_file(event_id).exists()

    def take_back(self, event_id: str) -> None:
        """Reverse what `land` changed for this event, and keep every change made since."""
        from ctxvet.checkpoint.memory import merge, remember

        record = self._landing_file(event_id)

        def change(notes: Content) -> Content:
            landing = read_json(record, _Landing) or _Landing("", "")
            if landing.undone:
                return notes
            write_json(record, _Landing("", "", undone=True))  # nor may it land later
            with_it, without_it = landing.memory_after, landing.memory_before
            # What a later approval also holds stays, and is from now on that one's to take back.
            for path, later in self._standing_after(landing):
                with_it = remember(with_it, later.checkpoint, later.retired)
                before, without_it = without_it, remember(without_it, later.checkpoint, later.retired)
                write_json(path, replace(later, memory_before=before, memory_after=without_it))
            return replace(notes, memory=merge(with_it, without_it, notes.memory))

        self.update(change)

    def _nearest(self, name: str) -> Path:
        return next((folder / name for folder in self._folders if (folder / name).exists()), self.folder / name)

    def _standing_after(self, landing: _Landing) -> list[tuple[Path, _Landing]]:
        if not landing.checkpoint:  # it never landed
            return []
        found = ((path, read_json(path, _Landing)) for path in self._landing_files())
        later = [(path, one) for path, one in found if one and not one.undone and one.number > landing.number]
        return sorted(later, key=lambda pair: pair[1].number)

    def _landing_files(self) -> list[Path]:
        return list((self.folder / "landed").glob("*.json"))

    def _landing_file(self, event_id: str) -> Path:
        return self.folder / "landed" / f"{file_name(event_id)}.json"

    def _write(self, old: Content, new: Content) -> None:
        if new.pins != old.pins:
            write_json(self.folder / "pins.json", _Pins(new.pins))
        if new.failures != old.failures:
            write_json(self.folder / "breaker.json", _Failures(new.failures))
        if new.memory != old.memory:
            write_whole(self.folder / "memory.md", [(_MEMORY_HEADER + new.memory).encode()])
