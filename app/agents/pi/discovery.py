"""Finds pi's sessions. One is named `TIME_ID.jsonl`, in a folder that is named after its project."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ctxvet.agents.agent import Discovered, entries_in, transcripts_in
from ctxvet.session.reference import SessionRef
from ctxvet.store.places import same_path

from .settings import settings_in


def sessions(agent: str, home: Path, project: Path) -> Iterator[Discovered]:
    own_name = "--" + re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", str(project))) + "--"
    folders = {
        Path(found.path): same_path(found.path, home / "sessions" / own_name) for found in entries_in(home / "sessions")
    }
    if chosen := _chosen_folder(home, project):
        folders[chosen] = True
    for folder, nearby in folders.items():
        for path, modified in transcripts_in(folder):
            yield Discovered(SessionRef(agent, path), session_id(path), modified, nearby)


def session_id(path: Path) -> str:
    return path.stem.partition("_")[2] or path.stem


def is_in_store(path: Path, home: Path) -> bool:
    stores = filter(None, (home / "sessions", _chosen_folder(home, None)))
    return any(path.resolve().is_relative_to(store.resolve()) for store in stores)


def _chosen_folder(home: Path, project: Path | None) -> Path | None:
    """Without a project, only a folder that the person chose for all of them: a repository may bring its own."""
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or settings_in(home, project).get("sessionDir")
    if not (chosen and isinstance(chosen, str) and chosen.isprintable()):
        return None
    folder = Path(os.path.expanduser(chosen))  # noqa: PTH111 (Path raises for an unknown user)
    return project / folder if project else folder if folder.is_absolute() else None
