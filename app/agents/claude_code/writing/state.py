"""The records that say how a session runs: its mode, agent, worktree, goal, name and rewind points.

A record of an unknown type is more likely state than noise, so the lists here name what is left behind.
"""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import msgspec
from msgspec import Struct

from ctxvet.transcripts.fields import tables
from ctxvet.transcripts.lines import LineFile, load_exactly, records_on

Line = dict[str, Any]

LOADED_TOOLS = "preCompactDiscoveredTools"

# These describe the old conversation, or repeat its text.
_OF_THE_OLD_CONVERSATION = frozenset(
    {"user", "assistant", "attachment", "system", "progress", "summary", "last-prompt", "queue-operation"}
    | {"call-started", "custom-title", "ai-title", "fork-context-ref"}
)
_IN_THE_CHAIN = b'{"parentUuid":'
_OLD_REQUESTS = "api-request"
_LAST_ONE_COUNTS = frozenset({"tools-used", "cost-state"})
# The field by which a record belongs to one message.
_MESSAGE_FIELDS = {"file-history-snapshot": "message_id", "file-history-delta": "snapshot_message_id"}

_NEVER_CARRIED = frozenset({"progress", "microcompact_boundary", "api_error", "thinking_stripped", "prompt_snapshot"})
# Shown under the message that they follow, and of no use without it.
_DISPLAYED = frozenset({"system", "turn_duration", "informational", "local_command", "away_summary"})
_HOOK_OUTPUT = ("hook_", "async_hook_", "stop_hook_")


class _Head(Struct, rename="camel", gc=False):
    """Enough of a record to tell whether it is state."""

    type: Any = None
    uuid: Any = None
    cwd: Any = None
    message_id: Any = None
    snapshot_message_id: Any = None


_decode_head = msgspec.json.Decoder(_Head).decode


def first_folder(file: LineFile, end: int) -> Any:
    heads = (head for _, _, head in file.records(_decode_head, 0, end))
    return next((head.cwd for head in heads if head.cwd), None)


def state_records(file: LineFile, end: int, messages: Set[str]) -> Iterator[Line]:
    """The records outside the chain, in the order of the file, less those of other messages than these uuids."""
    for offset, line in file.forward(0, end):
        if line.startswith(_IN_THE_CHAIN):  # most lines, and nearly all bytes
            continue
        for start, length, head in records_on(_decode_head, offset, line):
            kind = head.type if isinstance(head.type, str) else "user"
            if kind in _MESSAGE_FIELDS and str(getattr(head, _MESSAGE_FIELDS[kind])) not in messages:
                continue
            if not head.uuid and kind not in _OF_THE_OLD_CONVERSATION and not kind.startswith(_OLD_REQUESTS):
                yield load_exactly(line[start - offset : start - offset + length])


def carried_state(records: Iterable[Line], whole_results: Set[str], session_id: str) -> list[Line]:
    """`records` for the session `session_id`, each once. The client goes by the last of a type, so order is kept.

    `whole_results` are the ids of the calls whose results it has unchanged.
    """
    latest: dict[str, Line] = {}
    for record in records:
        kind = record["type"]
        if kind == "content-replacement":  # it would put a preview back in place of a placeholder
            record["replacements"] = _about(record.get("replacements"), whole_results)
        renamed = _renamed(record, record.get("sessionId"), session_id)
        key = kind if kind in _LAST_ONE_COUNTS else repr(renamed)
        latest.pop(key, None)
        latest[key] = renamed
    return list(latest.values())


def silent_attachments(attachments: Mapping[str, Line]) -> set[str]:
    """Of these attachments, by uuid, those that are not sent, if their client marks the ones that are.

    It writes down a role for each of those, and its text unless it holds a picture.
    """
    rendering = {str(line.get("version")) for line in attachments.values() if "rendered" in line}
    unmarked = (uuid for uuid, line in attachments.items() if "rendered" not in line and "renderedRole" not in line)
    return {uuid for uuid in unmarked if attachments[uuid].get("version") in rendering}


def model_attachment(attachments: Mapping[str, Line]) -> set[str]:
    """The latest, by uuid. The client would send it again by itself, but resumes a 1M window only if it is there."""
    naming = [uuid for uuid, line in attachments.items() if (line.get("attachment") or {}).get("type") == "model"]
    return set(naming[-1:])


def is_carried(line: Line, follows_kept: bool) -> bool:
    """For a record of the chain that the model never sees."""
    attachment = line.get("attachment")
    kind = str(attachment.get("type") if isinstance(attachment, dict) else line.get("subtype") or line.get("type"))
    if kind in _DISPLAYED or kind.startswith(_HOOK_OUTPUT):
        return follows_kept
    return kind not in _NEVER_CARRIED and line.get("type") != "queue-operation"


def loaded_tools(lines: Iterable[Line]) -> list[str]:
    """The deferred tools that these boundaries and search results had loaded."""
    names: set[str] = set()
    for line in lines:
        names.update(map(str, (line.get("compactMetadata") or {}).get(LOADED_TOOLS) or ()))
        results = tables(line, "message", "content")
        blocks = (block for result in results for block in tables(result, "content"))
        names.update(str(block.get("tool_name")) for block in blocks if block.get("type") == "tool_reference")
    return sorted(names)


def _about(replacements: Any, calls: Set[str]) -> list[Line]:
    return [replacement for replacement in tables(replacements) if str(replacement.get("toolUseId")) in calls]


def _renamed(record: Line, old: object, new: str) -> Line:
    """A worktree names its owner too, a level down."""
    return {
        field: _renamed(value, old, new) if isinstance(value, dict) else new if old and value == old else value
        for field, value in record.items()
    }
