"""The event log: one signed file for each event, so that no crash or second writer can damage another."""

import hmac
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.errors import CtxvetError, describe

from .archive import Archive, Artifact
from .files import locked, read_json, write_json, write_whole

EventType = Literal["micro_compact", "checkpoint", "summary_failed", "refused", "undo"]
_NEWEST = 50


class Event(Struct, frozen=True, kw_only=True):
    """One approval, refusal, undo or failed summary."""

    version: Literal[1] = 1
    event_type: EventType
    event_id: str = field(default_factory=lambda: secrets.token_hex(6))
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    trigger: str = "manual"
    route: Literal["file", "gate"] = "file"
    strategy: str = ""  # its key; before 0.3 an event did not tell a fold from a clear
    standing: bool = False  # a fold that the person's standing approval covered
    unreviewed: bool = False  # the gate's fallback: nobody answered, so nobody has seen it
    model: str = ""
    summarizer: str = ""
    session: str = ""
    lineage: str = ""
    title: str = ""
    folders: tuple[str, ...] = ()  # the session's project, and where the approval was given; none before 0.3
    source: str = ""
    source_end: int = 0  # how much of the source there was at the time
    source_hash: str = ""  # shows whether `source_end` still names the same place
    target: str = ""
    session_id: str = ""  # the target's, which the agent's own client resumes
    target_end: int = 0  # how much of the target ctxvet wrote; for the gate, its size when the plan was fetched
    target_hash: str = ""
    target_context: str = ""  # a digest of the messages that ctxvet wrote, which survives a re-save
    before_tokens: int = 0
    after_tokens: int = 0  # predicted
    cleared: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()  # rules and pins that the new context holds verbatim
    overridden: tuple[str, ...] = ()  # rules that the person approved without, by their fingerprints
    retired: tuple[str, ...] = ()  # fingerprints of the rules that the person deleted from the draft
    preserved_constraints_hash: str = ""
    summary_hash: str = ""
    archived_artifacts: tuple[Artifact, ...] = ()
    about: str = ""  # the event that an undo or a refusal concerns
    reason: str = ""
    signature: str = ""

    @property
    def name(self) -> str:
        return self.strategy or self.event_type.replace("_", "-")

    @property
    def target_id(self) -> str:
        """The first release recorded no `session_id`, and named each file after its session."""
        return self.session_id or Path(self.target).stem


class EventLog:
    """Records, reads and verifies the events of all sessions."""

    def __init__(self, root: Path) -> None:
        self.folder, self._key_file = root / "events", root / "key"
        self._pending = root / "pending"
        self._archive = Archive(root / "archive")

    @cached_property
    def _key(self) -> bytes:
        if not self._key_file.exists():
            with locked(self.folder):
                if not self._key_file.exists():  # another process may have been first
                    write_whole(self._key_file, [secrets.token_bytes(32)])
        return self._key_file.read_bytes()

    def digest(self, value: object) -> str:
        content = value if isinstance(value, bytes) else msgspec.json.encode(value, order="sorted")
        return "hmac:" + hmac.new(self._key, content, "sha256").hexdigest()

    def record(self, event: Event) -> Event:
        event = replace(event, preserved_constraints_hash=self.digest(event.constraints), signature="")
        event = replace(event, signature=self.digest(msgspec.to_builtins(event)))
        write_json(self.path_of(event), event)
        return event

    @contextmanager
    def pending(self, event: Event) -> Iterator[None]:
        """Notes that `event` is being carried out, so that `interrupted` finds it if this process is killed."""
        path = self._pending / f"{event.event_id}.json"
        with locked(self._pending):
            write_json(path, event)
            try:
                yield
            finally:
                path.unlink()

    def interrupted(self) -> Iterator[Event]:
        """Each is forgotten once the caller has dealt with it."""
        if not any(self._pending.glob("*.json")):
            return
        with locked(self._pending):  # an approval that is still running holds this
            for path in self._pending.glob("*.json"):
                with suppress(CtxvetError):
                    yield from filter(None, [read_json(path, Event)])
                path.unlink()

    def get(self, event_id: str) -> Event | None:
        """None also where it cannot be read; `read` says why."""
        return _read_event(self.folder, event_id)

    def get_pending(self, event_id: str) -> Event | None:
        return _read_event(self._pending, event_id)

    def latest_undos(self) -> list[Event]:
        """Returns the undos among the newest events. Every listing asks, so it reads no more than those."""
        with suppress(OSError):
            newest = sorted(self.folder.glob("*.json"), key=lambda path: path.stat().st_mtime)[-_NEWEST:]
            return [event for path in newest if (event := self.get(path.stem)) and event.event_type == "undo"]
        return []

    def read(self) -> tuple[list[Event], list[str]]:
        """The events, oldest first, and a message for each file that is not one."""
        events: list[Event] = []
        problems = []
        for path in self.folder.glob("*.json"):
            try:
                events += filter(None, [read_json(path, Event)])
            except (CtxvetError, OSError) as error:
                problems.append(describe(error))
        return sorted(events, key=lambda event: event.time), problems

    def faults(self, event: Event) -> list[str]:
        """What no longer matches its hash."""
        # The file is checked as it stands: it may have a later release's fields, or have just been signed anew.
        stored = read_json(self.path_of(event), dict[str, Any]) or {}
        is_signed = self.digest(stored | {"signature": ""}) == stored.get("signature")
        faults = [] if is_signed else ["the event was altered"]
        for artifact in event.archived_artifacts:
            content = self._archive.read(artifact)
            if content is None:
                faults.append(f"{self._archive.path_of(artifact)} is missing or altered")
            elif artifact.type == "summary" and self.digest(content) != event.summary_hash:
                faults.append("the summary does not match its hash")
        return faults

    def path_of(self, event: Event) -> Path:
        return self.folder / f"{Path(event.event_id).name}.json"


def _read_event(folder: Path, event_id: str) -> Event | None:
    with suppress(CtxvetError, OSError):
        return read_json(folder / f"{event_id}.json", Event) if event_id.isascii() and event_id.isalnum() else None
    return None
