"""The files through which a running client and ctxvet's other processes talk about one session."""

import os
import time
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from ctxvet.compaction.plan import Plan

from .files import file_name, read_json, write_json

# The plugin reports every 2 s. The margin is for a loaded machine.
_SILENCE_SECONDS = 15


class Presence(Struct, frozen=True):
    """Written by the plugin for as long as its client runs."""

    transcript: str
    cleared: bool = False  # the client left this session by /clear
    version: Literal[1] = 1


class Hold(Struct, frozen=True):
    """A compaction that waits for the person."""

    trigger: str
    focus: str
    offset: int  # the size of the transcript at the time
    by_hook: bool = False
    decided: bool = False
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    version: Literal[1] = 1


class Order(Struct, frozen=True):
    """What the person approved: a plan, or without one the client's own compaction."""

    plan: Plan | None = None
    event: str = ""
    needs: tuple[str, ...] = ()  # items that must still be in the conversation
    focus: str = ""
    version: Literal[1] = 1


class Mailbox:
    def __init__(self, data: Path, transcript: Path) -> None:
        self.transcript = transcript
        # The plugin names the same files, after the session's id.
        name = transcript.stem if transcript.stem.replace("-", "").isalnum() else file_name(transcript.stem)
        self._presence, self._hold, self._order = (
            folder_of(data) / f"{name}.{kind}" for kind in ("presence", "hold", "order")
        )

    def presence(self) -> Presence | None:
        """None unless a client runs on this very file: a copy elsewhere has the same id."""
        found = _fresh(self._presence)
        return found if found and Path(found.transcript).resolve() == self.transcript.resolve() else None

    @property
    def gated(self) -> bool:
        found = self.presence()
        return found is not None and not found.cleared

    def hold(self) -> Hold | None:
        return read_json(self._hold, Hold)

    def put_hold(self, hold: Hold) -> None:
        write_json(self._hold, hold)

    def release(self) -> None:
        self._hold.unlink(missing_ok=True)

    def order(self) -> Order | None:
        return read_json(self._order, Order)

    def put_order(self, order: Order) -> None:
        write_json(self._order, order)

    def take_order(self) -> Order | None:
        """Of any number of takers, one gets it."""
        taken = self._order.with_suffix(f".{os.urandom(6).hex()}")
        try:
            self._order.rename(taken)
        except FileNotFoundError:
            return None
        try:
            return read_json(taken, Order)
        finally:
            taken.unlink()


def folder_of(data: Path) -> Path:
    return data / "gate"


def gated_transcripts(data: Path) -> list[Path]:
    found = map(_fresh, sorted(folder_of(data).glob("*.presence")))
    return [Path(presence.transcript) for presence in found if presence and not presence.cleared]


def _fresh(path: Path) -> Presence | None:
    try:
        silence = time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return None
    return read_json(path, Presence) if silence < _SILENCE_SECONDS else None
