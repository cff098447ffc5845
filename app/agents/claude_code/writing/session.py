"""Writes a new session: its transcript, and copies of the files that go with it."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

from ctxvet.agents.agent import Destination, Written
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Kind
from ctxvet.session.reference import SessionRef
from ctxvet.store.files import link_or_copy, make_folder, remove, write_whole
from ctxvet.transcripts.lines import dump_line
from ctxvet.transcripts.transcript import Rewrite

from . import companions, state
from .chain import Runs, chain_lines

_OUTPUT_PATH = re.compile(
    rb'(?P<lead>saved to: |"persistedOutputPath":")[^"\n]{1,1000}?tool-results(?:/|\\\\)(?P<name>[\w.-]*\w)'
)


def write_session(client_folder: Path, rewrite: Rewrite, destination: Destination) -> Written:
    """The transcript comes last, so that the client never sees a session without its files."""
    runs = cast(Runs, rewrite.runs)
    beside = destination.beside
    folder = destination.chosen or (beside.location.resolve().parent if beside else destination.fallback)
    path = folder / f"{rewrite.session_id}.jsonl"
    made = [path, path.with_suffix("")]
    try:
        outputs = _copy_files_beside(runs, path.with_suffix(""), rewrite, may_link=not destination.chosen)
        if beside:
            _copy_client_files(runs, client_folder, rewrite.session_id, made)
        lines = (_pointing_at(outputs, line) for line in _lines(runs, rewrite))
        write_whole(path, map(rewrite.without_withheld, lines))
    except BaseException as error:
        for each in made:
            remove(each)
        if isinstance(error, ValueError | RecursionError):
            raise CtxvetError(f"a record cannot be copied as it is ({error}); nothing was written") from None
        raise
    ref = SessionRef(runs[0][0].agent, path)
    return Written(ref, rewrite.session_id, path.stat().st_size, tuple(made))


def _lines(runs: Runs, rewrite: Rewrite) -> Iterator[bytes]:
    yield dump_line({"type": "custom-title", "customTitle": rewrite.title, "sessionId": rewrite.session_id})
    messages = set()
    for line in chain_lines(runs, rewrite):
        messages.add(line["uuid"])
        yield dump_line(line)
    whole_results = {
        part.item.tool_use_id
        for _, parts in runs
        for part in parts
        if part.item.kind is Kind.TOOL_RESULT and part.text is None
    }
    ends = {source.path: source for source, _ in runs}.values()  # of the runs in one file, the last reaches furthest
    records = (record for source in ends for record in state.state_records(source.file, source.end, messages))
    yield from map(dump_line, state.carried_state(records, whole_results, rewrite.session_id))


def _copy_files_beside(runs: Runs, folder: Path, rewrite: Rewrite, may_link: bool) -> dict[str, Path]:
    """Returns the large outputs among them, by name. That of a result which was cleared stays behind."""
    files = {name: path for source, _ in runs for name, path in companions.files_beside(source.path).items()}
    for source, parts in runs:
        for part in parts:
            if part.text is not None and part.item.recorded:
                files.pop(companions.output_name(source, part.item), None)
    changing = {".json"}  # the client rewrites those in place
    if not all(source.read().origin for source, _ in runs):
        changing.add(".jsonl")  # a resumed subagent appends, and through a link that would change the original
    for name, path in files.items():
        with suppress(FileNotFoundError), path.open("rb") as file:  # the client may be tidying up
            if may_link and not rewrite.withheld and path.suffix not in changing:
                link_or_copy(path, folder / name)
            else:
                write_whole(folder / name, map(rewrite.without_withheld, file))
    outputs = {Path(name).name: folder / name for name in files if Path(name).parent.name == companions.OUTPUTS}
    for path in filter(Path.exists, outputs.values()):
        path.touch()  # the client's clean-up goes by an output's own age, and a link is as old as its original
    return outputs


def _copy_client_files(runs: Runs, client_folder: Path, session_id: str, made: list[Path]) -> None:
    """An undo has several runs. The latest session has the present to-dos, and was given the files of the others."""
    for source, _ in reversed(runs):
        if files := companions.files_in_client_folder(client_folder, source.path.stem, session_id):
            break
    for target, path in files.items():
        made.append(next((folder for folder in target.parents if folder.name == session_id), target))
        make_folder(target.parent)
        # A rewind's backup never changes, and its time matters. To-dos are changed in place.
        copy = link_or_copy if target.parent.parent.name == companions.BACKUPS else shutil.copy2
        copy(path, target)


def _pointing_at(outputs: dict[str, Path], line: bytes) -> bytes:
    """A preview must name the new session's copy of its output, for the original's will be deleted."""
    if not outputs or companions.OUTPUTS.encode() not in line:
        return line

    def copy(found: re.Match[bytes]) -> bytes:
        path = outputs.get(found["name"].decode())
        return found["lead"] + json.dumps(str(path))[1:-1].encode() if path else found[0]

    return _OUTPUT_PATH.sub(copy, line)
