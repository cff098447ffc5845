"""The event log: one signed file for each event, so that no crash or second writer can damage another."""

import hmac
import secrets
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ctxvet.errors import CtxvetError

from .archive import Archive, Artifact
from .files import locked, read_json, write_json, write_whole

EventType = Literal["micro_compact", "checkpoint", "summary_failed", "refused", "undo"]


class Event(Struct, frozen=True, kw_only=True):
    """One approval, refusal, undo or failed summary."""

    version: Literal[1] = 1
    event_type: EventType
    event_id: str = field(default_factory=lambda: secrets.token_hex(6))
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    trigger: str = "manual"
    route: Literal["file", "gate"] = "file"
    unreviewed: bool = False  # the gate's fallback: nobody answered, so nobody has seen it
    model: str = ""
    summarizer: str = ""
    session: str = ""
    lineage: str = ""
    title: str = ""
    source: str = ""
    source_end: int = 0  # how much of the source there was at the time
    source_hash: str = ""  # shows whether `source_end` still names the same place
    target: str = ""
    session_id: str = ""  # the target's, which the agent's own client resumes
    target_end: int = 0  # how much of the target ctxvet wrote; for the gate, its size when the plan was fetched
    target_hash: str = ""
    before_tokens: int = 0
    after_tokens: int = 0  # predicted
    cleared: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()  # rules and pins that the new context holds verbatim
    overridden: tuple[str, ...] = ()  # rules that the person approved without
    retired: tuple[str, ...] = ()  # fingerprints of the rules that the person deleted from the draft
    preserved_constraints_hash: str = ""
    summary_hash: str = ""
    archived_artifacts: tuple[Artifact, ...] = ()
    about: str = ""  # the event that an undo or a refusal concerns
    reason: str = ""
    signature: str = ""


class EventLog:
    """Records, reads and verifies the events of all sessions."""

    def __init__(self, root: Path) -> None:
        self.folder, self._key_file = root / "events", root / "key"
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
        write_json(self._path(event.event_id), event)
        return event

    def get(self, event_id: str) -> Event | None:
        return read_json(self._path(event_id), Event) if event_id.isascii() and event_id.isalnum() else None

    def read(self) -> tuple[list[Event], list[str]]:
        """The events, oldest first, and a message for each file that is not one."""
        events: list[Event] = []
        problems = []
        for path in self.folder.glob("*.json"):
            try:
                events += filter(None, [read_json(path, Event)])
            except CtxvetError as error:
                problems.append(str(error))
        return sorted(events, key=lambda event: event.time), problems

    def faults(self, event: Event) -> list[str]:
        """What no longer matches its hash."""
        # The file is checked as it stands, so that fields added in later releases do not matter.
        stored = read_json(self._path(event.event_id), dict[str, Any]) or {}
        faults = [] if self.digest(stored | {"signature": ""}) == event.signature else ["the event was altered"]
        for artifact in event.archived_artifacts:
            content = self._archive.read(artifact)
            if content is None:
                faults.append(f"{self._archive.path_of(artifact)} is missing or altered")
            elif artifact.type == "summary" and self.digest(content) != event.summary_hash:
                faults.append("the summary does not match its hash")
        return faults

    def _path(self, event_id: str) -> Path:
        return self.folder / f"{event_id}.json"
