"""Opens corpus sessions with default settings, whatever the person who runs this has configured."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctxvet.session.items import Kind
from ctxvet.settings import Settings
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

# Drafting stores nothing, so this folder is never made.
_NOWHERE = Path(tempfile.gettempdir(), "ctxvet-evaluation")


def open_session(path: Path, until: int | None = None) -> OpenSession:
    opened = OpenSession.at_path(Workspace(Settings(), _NOWHERE, agent_root=_NOWHERE), path)
    return opened if until is None else OpenSession(opened.workspace, opened.transcript.until(until))


def repository(path: Path, corpus: Path) -> str:
    return path.relative_to(corpus).parts[1]


class RealCompaction(NamedTuple):
    """A compaction that the client made, and the session just before it."""

    name: str  # the file's, and the compaction's number in it
    before: OpenSession
    summary: str


def compactions(corpus: Path) -> Iterator[RealCompaction]:
    for path in sorted(corpus.glob("claude-code/**/*.jsonl")):
        opened = open_session(path)
        contexts = list(opened.contexts(sized=False))[::-1]
        for number, after in enumerate(contexts[1:], 1):
            assert after.compaction
            summary = "\n".join(opened.body(item).text for item in after.items if item.kind is Kind.SUMMARY)
            yield RealCompaction(f"{path.stem}#{number}", open_session(path, after.compaction.position), summary)
