"""The files that the client keeps for a session outside its transcript.

Beside it, `ID/` holds subagents and large outputs. In the client's own folder there are `tasks/ID`,
`file-history/ID` and their like, and the to-do lists of older clients.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from ctxvet.session.items import Item, Kind
from ctxvet.session.reference import UUID_SHAPE
from ctxvet.transcripts.transcript import Transcript

OUTPUTS, BACKUPS = "tool-results", "file-history"

_UUID = re.compile(UUID_SHAPE)
_SAVED_OUTPUT = re.compile(rf"\s*<persisted-output>\s[^\n]*[/\\]{OUTPUTS}[/\\](\w[\w.-]*)")
_NAME_IN_FOLDER = "custom-title.json"  # it would stand in for the new session's title


def files_beside(transcript: Path) -> dict[str, Path]:
    """Returns them by their names within `ID/`."""
    folder = transcript.with_suffix("")
    # Under any other name, the folder may be the person's own and only share it.
    parts = [folder] if _UUID.fullmatch(folder.name) else [folder / "subagents", folder / OUTPUTS]
    files = {path.relative_to(folder).as_posix(): path for part in parts for _, path in _files_in(part)}
    files.pop(_NAME_IN_FOLDER, None)
    return files


def files_in_client_folder(client_folder: Path, old_id: str, new_id: str) -> dict[Path, Path]:
    """Returns the files of the session `old_id`, by where those of `new_id` belong."""
    if not _UUID.fullmatch(old_id):  # it comes from the transcript, and is about to be part of a path
        return {}
    files = {
        folder.with_name(new_id) / name: path
        for folder in client_folder.glob(f"*/{old_id}")
        for name, path in _files_in(folder)
    }
    for path in client_folder.glob(f"todos/{old_id}-agent-*.json"):
        files[path.with_name(path.name.replace(old_id, new_id))] = path
    return files


def output_name(source: Transcript, item: Item) -> str:
    """Returns the name within `ID/` of the output that `item` is a preview of, whatever folder it names; or ""."""
    saved = _SAVED_OUTPUT.match(source.body(item).text) if item.kind is Kind.TOOL_RESULT else None
    return f"{OUTPUTS}/{saved[1]}" if saved else ""


def _files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Links are left out: they could lead anywhere."""
    for path in sorted(folder.rglob("*")) if folder.is_dir() and not folder.is_symlink() else ():
        if path.is_file() and not path.is_symlink() and path.suffix != ".lock" and path.name != ".lock":
            yield path.relative_to(folder).as_posix(), path
