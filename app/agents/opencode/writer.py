"""Writes a context as the file that OpenCode imports, and has it imported."""

import hashlib
import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import msgspec

from ctxvet.agents.agent import Written
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store.files import write_whole
from ctxvet.transcripts.fields import Fields, string, table
from ctxvet.transcripts.lines import dump_line
from ctxvet.transcripts.transcript import Part, Rewrite

from . import attachments, version1
from .client import Command
from .database import VERSION_1
from .editing import messages_for
from .fields import ADDITIONS, NO_USAGE, NOTE, directory_of, is_version_1
from .transcript import OpenCodeTranscript

_SETTINGS = ("projectID", "location", "agent", "model", "permissions", "permission", "slug", "directory", "version")
_TIME_BITS = 2**48 - 1
_IDS_PER_MILLISECOND = 0x1000
_HEAD_START = 1000  # milliseconds, so that every id comes before the client's next


def write_file(folder: Path, rewrite: Rewrite) -> Written:
    info, length, content = _export(rewrite)
    path = folder / f"{info['id']}.json"
    write_whole(path, [content])
    return Written(SessionRef(OpenCodeTranscript.agent, path), info["id"], length + 1, (path,))


def write_into(store: Path, rewrite: Rewrite) -> Written:
    """An import numbers its messages from 1, as the reader of a file does."""
    info, length, content = _export(rewrite)
    directory = Path(directory_of(info))
    if not directory.is_dir():  # A project that has moved is taken to be here.
        directory = Path.cwd()
    with TemporaryDirectory(prefix="ctxvet-") as folder:
        file = Path(folder) / "session.json"
        file.write_bytes(content)
        Command(is_version_1(info)).import_session(file, store, directory)
    key = info["id"] + VERSION_1 if is_version_1(info) else info["id"]
    return Written(SessionRef(OpenCodeTranscript.agent, store, key), info["id"], length + 1)


def _export(rewrite: Rewrite) -> tuple[Fields, int, bytes]:
    """Returns the new session's facts, its number of messages, and its file."""
    runs = cast("Sequence[tuple[OpenCodeTranscript, Sequence[Part]]]", rewrite.runs)
    now = time.time_ns() // 10**6
    unique = hashlib.sha256(rewrite.session_id.encode()).hexdigest()[:14]
    # The client's ids sort by time: those of messages forwards, and those of sessions backwards.
    session_id = f"ses_{~(now * _IDS_PER_MILLISECOND) & _TIME_BITS:012x}{unique}"
    ids = (
        f"{clock & _TIME_BITS:012x}{unique}" for clock in itertools.count((now - _HEAD_START) * _IDS_PER_MILLISECOND)
    )
    source = runs[-1][0]
    info = _info(rewrite, source.rows.info(), session_id, now)
    messages = [_without_withheld(each, rewrite) for run in runs for each in messages_for(*run, now)]
    if is_version_1(info):
        messages = list(version1.exported(messages, info, ids, _prompt_settings(source)))
    else:
        messages = [message | {"id": f"msg_{next(ids)}"} for message in messages]
    try:
        content = dump_line({"info": info, "messages": messages})
    except (ValueError, RecursionError) as error:
        raise CtxvetError(f"a message cannot be copied as it is ({error}); nothing was written") from None
    return info, len(messages), rewrite.without_withheld(content)


def _prompt_settings(source: OpenCodeTranscript) -> Fields:
    """OpenCode 1 goes on with the agent and the model of the last prompt."""
    last = [row for row in source.rows.index() if row.type == "user"][-1:]
    info = next((table(message, "info") for _, message in source.rows.load(last)), {})
    return {"agent": string(info, "agent") or "build", "model": table(info, "model")}


def _without_withheld(message: Fields, rewrite: Rewrite) -> Fields:
    def blanked(file: Fields) -> Fields:
        return attachments.with_text(file, rewrite.without_withheld(attachments.text_of(file).encode()).decode())

    return attachments.changed(message, blanked) if rewrite.withheld else message


def _info(rewrite: Rewrite, old: Fields, session_id: str, now: int) -> Fields:
    """The cost stays with the original, so that `opencode stats` counts it once."""
    metadata = {key: value for key, value in table(old, "metadata").items() if key != ADDITIONS}
    return {
        "id": session_id,
        **{key: old[key] for key in _SETTINGS if key in old},
        "title": rewrite.title,
        "time": {"created": now, "updated": now},
        "cost": 0,
        "tokens": NO_USAGE,
        "metadata": metadata | {NOTE: msgspec.to_builtins(rewrite.origin)},
    }
