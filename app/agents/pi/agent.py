"""pi behind the `Agent` interface."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ctxvet.agents.agent import Agent, Discovered, Sample
from ctxvet.ledger import thresholds
from ctxvet.ledger.models import api_window
from ctxvet.session.context import Session, now
from ctxvet.session.reference import SessionRef
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.places import folder_in_variable
from ctxvet.transcripts.lines import LineFile
from ctxvet.transcripts.transcript import Export, Rewrite, Transcript

from . import discovery
from .entries import SessionEntry, between
from .settings import model_settings

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate


class Pi(Agent):
    """pi, under its present and its former package name."""

    key = "pi"
    name = "pi"

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root)
        self._model_settings = cache(model_settings)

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
        from .transcript import PiTranscript  # The reader is slow to import, and a listing needs none.

        return PiTranscript(ref.location, model)

    def discover(self, project: Path) -> Iterable[Discovered]:
        return discovery.sessions(self.key, self.folder, project)

    def owns(self, ref: SessionRef) -> bool:
        return discovery.is_in_store(ref.location, self.folder)

    def limits(self, session: Session, settings: WindowSettings, project: Path | None) -> thresholds.Thresholds:
        own = self._model_settings(self.folder, project, session.requested_model)
        by_model = api_window(session.model)
        guess = (by_model, thresholds.FROM_MODEL) if by_model else thresholds.assumed_window(settings)
        candidates = [*own.windows, *thresholds.recorded_windows(session), guess]
        window, source = thresholds.first_window_that_fits(session, settings, candidates)
        trigger = min(max(window - own.reserve + 1, 1), window)
        return thresholds.thresholds_of(
            window, source, settings, trigger=trigger, blocking=window, automatic=own.automatic
        )

    def native_policy(self, session: Session | None) -> PolicySettings:
        return PolicySettings(tail=model_settings(self.folder, None, "").kept or "none")

    def gate(self, data: Path, config: Path) -> "Gate":
        from .gate import PiGate

        return PiGate(self, data, config)

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:
        """The header names a path, which is believed only inside the person's own store."""
        header, root = _header_and_root(session.location)
        named = header.parent_session or header.branched_from
        if not (named and named.isprintable()):
            return None
        parent = SessionRef(self.key, Path(named))
        if not (self.owns(session) and self.owns(parent)):
            return None
        # A session that an extension starts afresh names its parent too, but holds none of its entries.
        if parent.location.is_file():
            return parent if root.id == _header_and_root(parent.location)[1].id else None
        gone = parent.location.with_name(f"{discovery.session_id(parent.location)}.jsonl")
        return SessionRef(self.key, gone) if root.timestamp < header.timestamp else None

    def export(self, source: Transcript, rewrite: Rewrite) -> Export:
        from .writer import session_lines

        return Export(".jsonl", session_lines(rewrite))

    def path_beside(self, original: Path, session_id: str) -> Path:
        return original.with_name(f"{re.sub('[:.]', '-', now())}_{session_id}.jsonl")

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        """By its path, pi opens a session from any folder."""
        return ["pi", "--session", str(target.location.absolute())]


def _header_and_root(path: Path) -> tuple[SessionEntry, SessionEntry]:
    entries = between(SessionEntry, LineFile(path), 0, path.stat().st_size)
    return next(entries, SessionEntry("session")), next(entries, SessionEntry("none"))
