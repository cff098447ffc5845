"""Prints what a clear and a fold free of every context over 100,000 tokens. Run it from the repository's root:

python -m scripts.compaction FOLDER...
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.strategies import clear
from ctxvet.errors import CtxvetError
from ctxvet.session.context import Provider
from ctxvet.settings import Settings
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.replay.simulator import transcripts_in
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot
from ctxvet.workflow.workspace import Workspace

LARGE = 100_000
STRICTEST = Provider(binds_thinking=False, alternates=True)


def large_contexts(folder: Path, workspace: Workspace) -> Iterator[tuple[OpenSession, Snapshot]]:
    """Yields each context as it ended, also before a compaction. A session that was published twice counts once."""
    seen: set[str] = set()
    for path in transcripts_in(folder):
        with suppress(CtxvetError):
            opened = OpenSession.at_path(workspace, path)
            if max((call.input for call in opened.history().calls), default=0) < LARGE * 0.8:
                continue
            for snapshot in map(opened.measure, opened.contexts()):
                calls = snapshot.session.calls
                if snapshot.ledger.total > LARGE and calls and calls[-1].id not in seen:
                    seen.add(calls[-1].id)
                    yield opened, snapshot


def freed_shares(*folders: Path) -> dict[str, list[float]]:
    """Returns the shares freed, by strategy. A file that lacks the start of its context is left out."""
    nowhere = Path(tempfile.gettempdir(), "ctxvet-experiment")
    workspace = Workspace(Settings(), nowhere, agent_root=nowhere)
    shares: dict[str, list[float]] = {"clear": [], "fold": [], "fold, strictest provider": []}
    for opened, snapshot in (found for folder in folders for found in large_contexts(folder, workspace)):
        if any(entry.item.id == "missing" for entry in snapshot.entries):
            continue
        cleared = preview(opened, snapshot, clear.LAST.default(workspace.settings))
        folded = preview(opened, snapshot)
        strictly = apply(snapshot.entries, replace(folded.plan, provider=STRICTEST), snapshot.family)
        for listed, result in zip(shares.values(), (cleared.result, folded.result, strictly), strict=True):
            listed.append(result.freed / result.before)
    return shares


if __name__ == "__main__":
    for name, found in freed_shares(*map(Path, sys.argv[1:])).items():
        print(f"{name}: median {median(found):.1%} ({min(found):.0%} to {max(found):.0%}) of {len(found)} contexts")
