"""Finds Codex's sessions."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxvet.agents.agent import Discovered
from ctxvet.session.reference import SessionRef
from ctxvet.transcripts.folders import transcripts_in

_FILES_OPENED = 200
_HEAD_BYTES = 2048
_ID_LENGTH = 36
_SUBAGENT = re.compile(rb'"source": ?\{"subagent"')


def sessions(agent: str, folder: Path, project: Path) -> Iterator[Discovered]:
    """Codex files its sessions by day, so the project shows only in a file's first line."""
    files = [found for day, _, _ in os.walk(folder) for found in transcripts_in(Path(day))]
    files.sort(key=lambda found: -found[1])
    spellings = {json.dumps(str(project), ensure_ascii=escaped).encode(errors="replace") for escaped in (False, True)}
    for number, (path, modified) in enumerate(files):
        head = b""
        if number < _FILES_OPENED:
            with suppress(OSError), path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
        nearby = any(spelling in head for spelling in spellings)
        is_subagent = _SUBAGENT.search(head) is not None
        yield Discovered(SessionRef(agent, path), path.stem[-_ID_LENGTH:], modified, nearby, is_subagent)
