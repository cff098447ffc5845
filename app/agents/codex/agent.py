"""Codex behind the `Agent` interface."""

from collections.abc import Iterable
from pathlib import Path

from ctxvet.agents.agent import Agent, Discovered, Sample
from ctxvet.session.reference import SessionRef
from ctxvet.store.places import folder_in_variable
from ctxvet.transcripts.transcript import Transcript

from . import discovery
from .rollout import CodexTranscript


class Codex(Agent):
    key = "codex"
    name = "Codex"
    formats = ("Codex rollouts",)

    def default_folder(self) -> Path:
        return folder_in_variable("CODEX_HOME") or Path.home() / ".codex"

    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        is_rollout = CodexTranscript.recognises(sample.records, sample.head)
        return CodexTranscript(sample.path, model) if is_rollout else None

    def open(self, ref: SessionRef, model: str = "") -> Transcript:
        return CodexTranscript(ref.location, model)

    def discover(self, project: Path) -> Iterable[Discovered]:
        return discovery.sessions(self.key, self.folder / "sessions", project)
