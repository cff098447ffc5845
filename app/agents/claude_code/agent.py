"""Claude Code behind the `Agent` interface."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctxvet.agents.agent import Agent, Destination, Discovered, Sample, Switches, Written
from ctxvet.ledger.models import version_of
from ctxvet.ledger.sources import Source
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.reference import UUID_SHAPE, SessionRef
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.places import folder_in_variable
from ctxvet.transcripts.lines import LineFile
from ctxvet.transcripts.transcript import Rewrite, Transcript

from . import discovery, handoff
from .limits import CompactionSettings, thresholds
from .settings import compaction_settings
from .switches import switches_for
from .writing.companions import files_beside, files_in_client_folder
from .writing.forks import forked_from

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate
    from ctxvet.agents.model_access import ModelAccess

# Recorded clients up to this one restored files and kept no tail; today's does the opposite.
_LAST_RESTORING_CLIENT = (2, 1, 235)
_SETTINGS_SECONDS = 0.5  # a list of many sessions asks for the same settings over and over
_OWN_TYPES = ("summary", "file-history-snapshot", "queue-operation", "last-prompt", "custom-title", "permission-mode")
_LOGGED_TYPES = ("system", "user", "assistant", "result", "stream_event", "rate_limit_event")
_UUID = re.compile(UUID_SHAPE)


class ClaudeCode(Agent):
    """Its session files and its stream-json logs. The readers are imported on use, since a listing needs none."""

    key = "claude-code"
    name = "Claude Code"

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root)
        self._settings: dict[tuple[Path | None, str], tuple[float, CompactionSettings]] = {}

    def default_folder(self) -> Path:
        return folder_in_variable("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"

    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        # An agent of one's own may add a `sessionId` to its messages.
        if not sample.records or sample.records[-1].keys() & {"role", "messages"}:
            return None
        if any(map(_is_of_a_session, sample.records[-2:])):
            return self.open(SessionRef(self.key, sample.path), model)
        if "session_id" in sample.records[-1] and sample.records[-1].get("type") in _LOGGED_TYPES:
            from .stream_json import StreamJsonTranscript

            return StreamJsonTranscript(sample.path, model)
        return None

    def open(self, ref: SessionRef, model: str = "") -> Transcript:
        from .transcript import ClaudeCodeTranscript

        return ClaudeCodeTranscript(ref.location, model)

    def discover(self, project: Path) -> Iterable[Discovered]:
        return discovery.sessions(self.key, self.folder, project)

    def running(self) -> set[str]:
        return discovery.running_sessions(self.folder)

    def stamp(self, ref: SessionRef) -> str:
        return super().stamp(ref) + discovery.subagents_stamp(ref.location)

    def owns(self, ref: SessionRef) -> bool:
        return ref.location.resolve().parent.parent == (self.folder / "projects").resolve()

    def limits(self, session: Session, settings: WindowSettings, project: Path | None) -> Thresholds:
        key, now = (project, session.requested_model or session.model), time.monotonic()
        if key not in self._settings or now - self._settings[key][0] > _SETTINGS_SECONDS:
            self._settings[key] = now, compaction_settings(self.folder, *key)
        return thresholds(session, settings, self._settings[key][1])

    def switches_for(self, sources: Sequence[Source]) -> Switches:
        return switches_for(sources)

    def native_policy(self, session: Session | None) -> PolicySettings:
        restores = version_of(session.client_version if session else "") <= _LAST_RESTORING_CLIENT
        return PolicySettings(tail="none" if restores else "round", restore=restores)

    def gate(self, data: Path, config: Path) -> "Gate":
        from .gate.gate import ClaudeCodeGate

        return ClaudeCodeGate(self, data, config)

    def model_access(self) -> "ModelAccess":
        from .model_access import ClaudeCodeAccess

        return ClaudeCodeAccess(self.folder)

    def write(self, source: Transcript, rewrite: Rewrite, destination: Destination) -> Written:
        from .writing.session import write_session

        if source.writes != "session":
            return super().write(source, rewrite, destination)
        return write_session(self.folder, rewrite, destination)

    def not_carried(self, source: Transcript, by_checkpoint: bool = False) -> list[str]:
        if source.writes != "session":
            return []
        sentences = []
        if source.path.stem in self.running():
            sentences.append(
                "This session is open in Claude Code. Its running shells and subagents, and the permissions "
                "that you granted for this session only, stay with that process."
            )
        if by_checkpoint and LineFile(source.path).rfind(b'"backupFileName"', source.end) >= 0:
            sentences.append("/rewind cannot reach prompts that a checkpoint replaces. The original session still can.")
        return sentences

    def companions(self, session: SessionRef) -> list[Path]:
        path = session.location
        return [*files_beside(path).values(), *files_in_client_folder(self.folder, path.stem, path.stem).values()]

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:

        found = forked_from(session.location, among)
        return SessionRef(self.key, found) if found else None

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        if source.writes == "session":
            name = target.location.stem
            by_id = self.owns(target) and _UUID.fullmatch(name)
            return ["claude", "--resume", name if by_id else str(target)]
        if target.location.suffix == handoff.SUFFIX:
            return ["claude", f"Read all of the hand-off file {target} and continue the work in it."]
        # The way back to a log's session. Its id comes from the file, so nothing but a UUID may pass.
        original = source.read().id
        return ["claude", "--resume", original] if _UUID.fullmatch(original) else []


def _is_of_a_session(record: Mapping[str, object]) -> bool:
    if "parentUuid" in record or "sessionId" in record or record.get("type") in _OWN_TYPES:
        return True
    if record.keys() == {"type", "message"}:
        return record["type"] in ("user", "assistant")
    return "uuid" in record and "message" in record and "session_id" not in record
