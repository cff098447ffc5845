"""Codex behind the `Agent` interface."""

import os
import shlex
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ctxvet.agents.agent import Agent, Discovered, Sample
from ctxvet.ledger.thresholds import Thresholds
from ctxvet.session.context import Session
from ctxvet.session.reference import SessionRef
from ctxvet.session.tools import CallOutcome
from ctxvet.settings import PolicySettings, WindowSettings
from ctxvet.store.places import folder_in_variable
from ctxvet.text import one_line
from ctxvet.transcripts.transcript import Export, Rewrite, Transcript

from . import discovery
from .chain import live_file, read_chain
from .discovery import first_thread
from .records import PAYLOADS
from .settings import read_config, thresholds

if TYPE_CHECKING:
    from ctxvet.agents.gate import Gate

_ZSTANDARD = b"\x28\xb5\x2f\xfd"


class Codex(Agent):
    """OpenAI's Codex, in the terminal, the editor or its app."""

    key = "codex"
    name = "Codex"

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root)
        self._config = cache(read_config)

    def default_folder(self) -> Path:
        return folder_in_variable("CODEX_HOME") or Path.home() / ".codex"

    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        if sample.head.startswith(_ZSTANDARD):
            is_rollout = first_thread(sample.path).id is not None
        else:
            kinds = (str(one.get("type")) for one in sample.records[-2:] if isinstance(one.get("payload"), dict))
            is_rollout = any(kind in PAYLOADS for kind in kinds)
        return self.open(SessionRef(self.key, live_file(sample.path, self.folder)), model) if is_rollout else None

    def open(self, ref: SessionRef, model: str = "") -> Transcript:
        from .rollout import CodexTranscript  # The reader is slow to import, and a listing needs none.

        return CodexTranscript(ref.location, model, self.folder)

    def discover(self, project: Path) -> Iterable[Discovered]:
        return discovery.sessions(self.key, self.folder, project)

    def stamp(self, ref: SessionRef) -> str:
        """A thread's name is kept outside its rollout, and so is the history of a fork."""
        path = ref.location
        bases = [base.size for base in read_chain(path, self.folder).bases]
        return f"{super().stamp(ref)} {bases} {discovery.thread_name(self.folder, discovery.thread_id(path))}"

    def owns(self, ref: SessionRef) -> bool:
        return discovery.is_in_store(ref.location, self.folder)

    def limits(self, session: Session, settings: WindowSettings, project: Path | None) -> Thresholds:
        return thresholds(session, settings, self._config(self.folder, project))

    def native_policy(self, session: Session | None) -> PolicySettings:
        return PolicySettings(tail="none", keep_user_words=True)

    def gate(self, data: Path, config: Path) -> "Gate":
        from .gate import CodexGate

        return CodexGate(self, data, config)

    def forked_from(self, session: SessionRef, among: Callable[[str], bool]) -> SessionRef | None:
        parent = first_thread(session.location).forked_from_id or ""
        if not discovery.UUID.fullmatch(parent):
            return None
        gone = session.location.with_name(f"{parent}.jsonl")
        return SessionRef(self.key, next(discovery.rollouts_named(parent, session.location, self.folder), gone))

    def not_carried(self, source: Transcript, by_checkpoint: bool = False) -> list[str]:
        from .rollout import CodexTranscript

        assert isinstance(source, CodexTranscript)
        items, sentences = source.read().items, []
        if goal := source.file.open_goal():
            objective = one_line(goal.objective, 80)
            sentences.append(f'Codex ties a goal to its thread. Set it again with /goal: "{objective}"')
        outcomes = {item.tool.handle: item.tool.outcome for item in items if item.tool.handle}
        if CallOutcome.RUNNING in outcomes.values():
            sentences.append("Commands and subagents that are still running stay with the original thread.")
        if live := source.successor():
            sentences.append(f"Codex has reverted this thread since. The work after that is only in {live.name}.")
        return sentences

    def export(self, source: Transcript, rewrite: Rewrite) -> Export:
        from .writer import rollout_lines

        return Export(".jsonl", rollout_lines(rewrite))

    def path_beside(self, original: Path, session_id: str) -> Path:
        return discovery.new_rollout(self.folder, session_id)

    def resume_command(self, source: Transcript, target: SessionRef) -> list[str]:
        """Codex resumes only what is in its own folder, so a rollout that was written elsewhere is moved there.

        A copy would not do: an undo would look at the file that stayed, and miss the work done since.
        """
        thread_id = first_thread(target.location).id or ""
        if not discovery.UUID.fullmatch(thread_id):  # It comes from the file, so nothing else may pass.
            return []
        resume = ["codex", "resume", thread_id]
        copies = discovery.rollouts_named(thread_id, target.location, self.folder)
        is_at_home = any(discovery.is_in_store(path, self.folder) for path in copies)
        if is_at_home or target.location.stem != thread_id or os.name == "nt":
            return resume
        place = discovery.new_rollout(self.folder, thread_id)
        steps = (["mkdir", "-p", str(place.parent)], ["mv", "-n", str(target.location), str(place)], resume)
        return ["sh", "-c", "; ".join(map(shlex.join, steps))]
