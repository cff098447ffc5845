"""The agents that ctxvet knows, and which of them a file belongs to."""

import importlib
import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from ctxvet.errors import CtxvetError, check_name
from ctxvet.session.reference import KEY_SEPARATOR, SessionRef
from ctxvet.transcripts.lines import LineFile, decode_line
from ctxvet.transcripts.transcript import Transcript

from .agent import Agent, Sample

# A package is imported only once those before it have turned a file down. The first is the default.
_AGENTS = {
    "claude-code": "claude_code.agent:ClaudeCode",
    "codex": "codex.agent:Codex",
    "opencode": "opencode.agent:OpenCode",
    "pi": "pi.agent:Pi",
    "messages": "messages.agent:MessageLists",
}
KEYS = tuple(_AGENTS)
DEFAULT = KEYS[0]

_FORMATS = "Claude Code sessions and stream-json logs, Codex rollouts, OpenCode and pi sessions, Anthropic messages"
_SAMPLE_LINES = 200
_HEAD_BYTES = 4096
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_UNFINISHED_OBJECT = re.compile(rb"\s*\{(?:[^\n]*[,\[{:])?\s*\n")
_BINARY = (b"SQLite format 3\0", b"\x28\xb5\x2f\xfd")  # a database, Zstandard


def agent(key: str, root: Path | None = None) -> Agent:
    module, _, name = _AGENTS[key].partition(":")
    kind: type[Agent] = getattr(importlib.import_module(f".{module}", __package__), name)
    return kind(root)


def agents(root: Path | None = None) -> Iterator[Agent]:
    return (agent(key, root) for key in KEYS)


def split_name(name: Path) -> tuple[Path, str]:
    """Returns the location and the key in the text form of a reference."""
    location, separator, key = str(name).rpartition(KEY_SEPARATOR)
    # Path's own methods raise on a long name.
    names_rows = separator and not os.path.exists(name) and os.path.isfile(location)  # noqa: PTH110, PTH113
    return (Path(location), key) if names_rows else (name, "")


def open_transcript(name: Path, model: str = "") -> Transcript:
    """`name` is a path, or the text form of a reference."""
    check_name(str(name))
    path, key = split_name(name)
    if not path.is_file():
        what = "a directory, not a transcript" if path.is_dir() else "not a regular file"
        raise CtxvetError(f"{path}: {what if path.exists() else 'no such file'}")
    found = recognise(path, model, key)
    if found and key and not found.ref.key:
        raise CtxvetError(f"{name}: no such file")
    if found:
        return found
    empty = agent(DEFAULT).open(SessionRef(DEFAULT, path), model)
    empty.is_undecided = True
    return empty


def decided(transcript: Transcript) -> Transcript:
    """Returns a transcript of the right format, once a file that was empty has shown it."""
    if transcript.is_undecided and (found := recognise(transcript.path, transcript.model)):
        return found
    return transcript


def open_request(body: bytes, model: str) -> Transcript:
    """Opens a request of the Messages API that is held in memory, as JSON."""
    from .messages.agent import MessageLists

    return MessageLists().from_value(body, model)


def recognise(path: Path, model: str = "", key: str = "") -> Transcript | None:
    """Returns None for a file whose writer has only just started: it holds nothing yet, or half a line."""
    head = LineFile(path).read(0, _HEAD_BYTES).removeprefix(BOM_UTF8)
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise CtxvetError(f"{path}: this is UTF-16 text; save it as UTF-8")
    whole = Sample(path, head, (), key)
    if _ARRAY.match(head) or head.startswith(_BINARY):
        return _ask(whole, model) or _refuse(path)
    if _UNFINISHED_OBJECT.match(head):
        return _document_or_damaged_lines(whole, model)
    found, records = _from_lines(whole, model)
    if found or (not records and _has_only_begun(head)):
        return found
    return _refuse(path)


def _ask(sample: Sample, model: str) -> Transcript | None:
    return next((found for agent in agents() if (found := agent.recognise(sample, model))), None)


def _document_or_damaged_lines(whole: Sample, model: str) -> Transcript:
    failure = None
    try:
        if found := _ask(whole, model):
            return found
    except CtxvetError as error:
        failure = error
    if found := _from_lines(whole, model)[0]:
        return found
    if failure and b'"messages"' in whole.head:
        raise failure
    return _refuse(whole.path)


def _from_lines(whole: Sample, model: str) -> tuple[Transcript | None, int]:
    """Returns the transcript, and how many records it took to find it or to give up."""
    path = whole.path
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    records: list[dict[str, Any]] = []
    lines = (found for found in LineFile(path).forward(0, path.stat().st_size) if found[1].strip())
    for offset, line in islice(lines, _SAMPLE_LINES):
        if b"}\r{" in line:
            raise CtxvetError(f"{path}: its lines end in a carriage return alone; save it with LF or CRLF")
        if line.lstrip().startswith(b'"messages"'):  # a damaged document, whose messages are no lines
            break
        decoded, damage = decode_line(decode, offset, line)
        if damage.startswith("nested") and offset + len(line) >= path.stat().st_size and not records:
            raise CtxvetError(f"{path}: {damage.removesuffix('; skipped')}")
        new = [record for _, _, record in decoded]
        records += new
        if new and (found := _ask(Sample(path, whole.head, records, whole.key), model)):
            return found, len(records)
    return None, len(records)


def _has_only_begun(head: bytes) -> bool:
    start = head.strip()
    opens_record = start.startswith((b'{"parentUuid"', b'{"type"', b'{"timestamp"', b'{"role"'))
    return not start or (opens_record and b"\n" not in start)


def _refuse(path: Path) -> Transcript:
    raise CtxvetError(f"{path}: not a transcript that ctxvet knows. Supported, in UTF-8: {_FORMATS}.")
