"""pi behind the `Agent` interface."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ctxvet.agents.agent import Agent, Destination, Discovered, Sample, Written
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.reference import SessionRef
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.files import write_whole
from ctxvet.store.places import folder_in_variable
from ctxvet.transcripts.lines import LineFile
from ctxvet.transcripts.transcript import Rewrite, Transcript

from . import discovery

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate

    from .limits import Limits
    from .transcript import PiTranscript

_HEADER_BYTES = 2**16
_KEPT_TOKENS = 20_000  # after a summary, unless the settings say otherwise


class Pi(Agent):
    """pi, under its present and its former package name. Its reader is imported only for a session of its own."""

    key = "pi"
    name = "pi"

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root)
        self._limits: dict[tuple[Path | None, str], Limits] = {}

    def default_folder(self) -> Path:
        return folder_in_variable("PI_CODING_AGENT_DIR") or Path.home() / ".pi" / "agent"

    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        for record in sample.records[-2:]:
            is_header = record.get("type") == "session" and record.keys() >= {"id", "cwd"}
            is_entry = record.get("type") == "message" and record.keys() >= {"id", "parentId", "message"}
            if is_header or is_entry:
                return self.open(SessionRef(self.key, sample.path), model)
        return None

    def open(self, ref: SessionRef, model: str = "") -> Transcript:
        from .transcript import PiTranscript

        return PiTranscript(ref.location, model)

    def discover(self, project: Path) -> Iterable[Discovered]:
        return discovery.sessions(self.key, self.folder, project)

    def owns(self, ref: SessionRef) -> bool:
        return discovery.is_in_store(ref.location, self.folder)

    def limits(self, session: Session, settings: WindowSettings, project: Path | None) -> Thresholds:
        from .limits import thresholds

        return thresholds(session, settings, self._limits_of(project, session.requested_model))

    def native_policy(self, session: Session | None) -> PolicySettings:
        from .config import count, read_settings, under

        kept = count(under(read_settings(self.folder, None), "compaction", "keepRecentTokens"))
        return PolicySettings(tail=kept or _KEPT_TOKENS)

    def gate(self, data: Path, config: Path) -> "Gate":
        from .gate import PiGate

        return PiGate(self, data, config)

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:
        """The header names a path, which is believed only inside the person's own store."""
        from .entries import Entry, between

        header = next(between(Entry, LineFile(session.location), 0, _HEADER_BYTES), None)
        named = header and (header.parent_session or header.branched_from)
        if not (named and named.isprintable()):
            return None
        parent = SessionRef(self.key, Path(named))
        if not (self.owns(session) and self.owns(parent)):
            return None
        gone = parent.location.with_name(f"{discovery.session_id(parent.location)}.jsonl")
        return parent if parent.location.is_file() else SessionRef(self.key, gone)

    def write(self, source: Transcript, rewrite: Rewrite, destination: Destination) -> Written:
        from .writer import session_lines

        if destination.beside and not destination.chosen:
            path = destination.beside.location.resolve().with_name(discovery.new_name(rewrite.session_id))
        else:
            path = (destination.chosen or destination.fallback) / f"{rewrite.session_id}.jsonl"
        lines = session_lines(rewrite, [(_session(transcript), parts) for transcript, parts in rewrite.runs])
        write_whole(path, map(rewrite.without_withheld, lines))
        return Written(SessionRef(self.key, path), rewrite.session_id, path.stat().st_size, (path,))

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        """By its path, pi opens a session from any folder."""
        return ["pi", "--session", str(target.location.absolute())]

    def _limits_of(self, project: Path | None, model: str) -> "Limits":
        from .limits import read_limits

        if (project, model) not in self._limits:
            self._limits[project, model] = read_limits(self.folder, project, model)
        return self._limits[project, model]


def _session(source: Transcript) -> "PiTranscript":
    from .transcript import PiTranscript

    assert isinstance(source, PiTranscript)
    if not source.end:
        source.read()
    return source
