"""The messages of OpenCode 1, each a list of parts: what they send, and how they are edited and written."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ctxvet.session.items import Kind, Topic
from ctxvet.session.tools import CallOutcome
from ctxvet.transcripts.fields import Fields, at, count, string, table, tables
from ctxvet.transcripts.pieces import CLEARED_INPUT, Piece
from ctxvet.transcripts.transcript import Part

from .fields import NO_USAGE, NOTE, PieceSlot, note_of
from .prompts import prompt_piece, unprompted_piece
from .tools import call_piece, media_in, result_facts, result_piece

_PRUNED = "[Old tool result content cleared]"
_FEEDBACK = "with the following feedback: "
_CAUSES = {
    "The user rejected permission": CallOutcome.REJECTED,
    "The user dismissed": CallOutcome.REJECTED,
    "The user has specified a rule": CallOutcome.REFUSED,
    "Tool execution aborted": CallOutcome.INTERRUPTED,
}
# The client says only in a command's output that it was cut short.
_CUT_SHORT = {
    "User aborted the command": CallOutcome.INTERRUPTED,
    "terminated command after exceeding": CallOutcome.STOPPED,
}


def with_common_fields(stored: Fields) -> Fields:
    """Adds the fields that a message of OpenCode 2 has at its top."""
    info = table(stored, "info")
    # A text file's own part is never sent, and its base64 would hide a secret in a copy that ctxvet keeps.
    parts = [part | {"url": ""} if part.get("mime") == "text/plain" else part for part in tables(stored, "parts")]
    message: Fields = {key: info[key] for key in ("id", "time", "tokens", "cost") if key in info}
    message |= {"type": type_of(info), "info": info, "parts": parts}
    message["model"] = {"providerID": info.get("providerID"), "id": info.get("modelID")}
    message["metadata"] = {NOTE: next(filter(None, map(note_of, parts)), {})}
    tokens = table(info, "tokens")
    cached = count(tokens, "cache", "read") + count(tokens, "cache", "write")
    if count(tokens, "total") == count(tokens, "input") + cached + count(tokens, "output"):
        message["tokens"] = tokens | {"reasoning": 0}  # Older releases count it as output too.
    if message["type"] == "compaction":
        request = next((part for part in parts if part.get("type") == "compaction"), {})
        message["metadata"]["keepID"] = request.get("tail_start_id")
        message["reason"] = "auto" if request.get("auto") else "manual"
        message["status"] = _summary_status(info)
    return message


def type_of(info: Fields) -> str:
    return "compaction" if info.get("summary") is True else string(info, "role")


def _summary_status(info: Fields) -> str:
    if info.get("error"):
        return "failed"
    return "completed" if info.get("finish") else "running"


def pieces(message: Fields) -> Iterator[Piece]:
    parts, error = message["parts"], string(message, "info", "error", "name")
    if message["type"] == "user":
        for index, part in enumerate(parts):
            if piece := _prompt_piece(part):
                yield PieceSlot.CONTENT.holding(piece, index)
    elif message.get("status") == "completed":
        yield Piece(Kind.SUMMARY, "summary", _text_of(parts))
    elif message["type"] == "assistant" and error in ("", "MessageAbortedError"):
        # Of a reply that was stopped, the client sends nothing unless it got beyond its reasoning.
        said = list(_reply_pieces(parts))
        if not error or any(piece.kind is not Kind.THINKING for piece in said):
            yield from sorted(said, key=lambda piece: piece.kind is Kind.TOOL_RESULT)


def _text_of(parts: Sequence[Fields]) -> str:
    return "\n\n".join(string(part, "text") for part in parts if part.get("type") == "text")


def _prompt_piece(part: Fields) -> Piece | None:
    """A text file is sent as synthetic text, which stands beside the part that names it."""
    if text := string(part, "text"):
        if part.get("ignored"):
            return None
        if not part.get("synthetic"):
            return prompt_piece(text)
        if text.startswith("<path>"):
            path = text[:1000].removeprefix("<path>").partition("</path>")[0]
            return Piece(Kind.REMINDER, "file", text, path, topic=Topic.ATTACHED_FILE, name=path)
        return unprompted_piece(text, "synthetic")
    media = media_in(string(part, "url"), string(part, "mime"))
    if media and not media.media_type.startswith("text/"):
        return Piece(Kind.IMAGE, "image", "", string(part, "filename"), media=(media,))
    return None


def _reply_pieces(parts: Sequence[Fields]) -> Iterator[Piece]:
    for index, part in enumerate(parts):
        kind, text = part.get("type"), string(part, "text")
        if kind == "text" and text:
            yield PieceSlot.CONTENT.holding(Piece(Kind.ASSISTANT, "assistant", text), index)
        elif kind == "reasoning":
            thinking = Piece(Kind.THINKING, "thinking", text, opaque=bool(part.get("metadata")))
            yield PieceSlot.CONTENT.holding(thinking, index)
        elif kind == "tool":
            call = {"id": part.get("callID"), "name": part.get("tool"), "state": part.get("state")}
            yield PieceSlot.CONTENT.holding(call_piece(call), index)
            if result := _result(call):
                yield PieceSlot.RESULT.holding(result, index)


def _result(call: Fields) -> Piece | None:
    state = table(call, "state")
    error = string(state, "error")
    text = string(state, "output") or error
    files = tables(state, "attachments")
    if at(state, "metadata", "interrupted"):
        text = string(state, "metadata", "output") or error
    if at(state, "time", "compacted"):
        text, files = _PRUNED, []
    content = [{"type": "text", "text": text}, *(file | {"uri": file.get("url")} for file in files)]
    status = "completed" if error else state.get("status")
    piece = result_piece(call | {"state": state | {"status": status, "content": content}})
    if piece and error:
        outcome = next((cause for opening, cause in _CAUSES.items() if error.startswith(opening)), CallOutcome.FAILED)
        piece.tool = replace(piece.tool, outcome=outcome)
        piece.words = error.partition(_FEEDBACK)[2] if outcome is CallOutcome.REJECTED else ""
    elif piece and text.endswith("_metadata>"):
        outcome = next((cause for words, cause in _CUT_SHORT.items() if words in text[-500:]), piece.tool.outcome)
        piece.tool = replace(piece.tool, outcome=outcome)
    return piece


def inserted(role: str, text: str) -> Fields:
    part = {"type": "text", "text": text, "synthetic": role == "user"}
    return {"info": {"role": role, "finish": "stop"}, "parts": [part]}


def edited(message: Fields, kept: Mapping[int, Part]) -> Fields:
    if message["type"] == "compaction":
        return {"info": message["info"], "parts": [{"type": "text", "text": _text_of(message["parts"])}]}
    parts = []
    for index, part in enumerate(message["parts"]):
        if own := kept.get(PieceSlot.CONTENT.block(index)):
            parts.append(_edited_part(part, own, kept.get(PieceSlot.RESULT.block(index))))
        elif part.get("type") in ("step-start", "patch"):
            parts.append(part)
    return {"info": message["info"], "parts": parts}


def _edited_part(part: Fields, own: Part, result: Part | None) -> Fields:
    if part.get("type") != "tool":
        if own.text is None:
            return part
        return {"type": "text", "text": own.text, "synthetic": not own.item.reply}
    state = table(part, "state")
    if result and result.text is not None:
        facts = result_facts(state, result.item)
        times = {"start": 0, "end": 0}
        state = {"status": "completed", "input": state.get("input"), "output": result.text, "title": "", "time": times}
        state["metadata"] = facts
    if own.text is not None:
        state = state | {"input": {CLEARED_INPUT: own.text}}
    return part | {"state": state}


def exported(messages: Sequence[Fields], session: Fields, ids: Iterator[str], settings: Fields) -> Iterator[Fields]:
    """Gives each message all that an import demands. `settings` are the `agent` and `model` of the last prompt.

    The client orders messages by their time, and sends a summary only after the request for it.
    """
    times = [time for message in messages if isinstance(time := at(message, "info", "time", "created"), int)]
    clock, prompt = min(times, default=0), ""
    for message in _with_requests(messages):
        info, parts = message["info"], message["parts"]
        if isinstance(created := at(info, "time", "created"), int):
            clock = max(clock, created)
        own = {"id": f"msg_{next(ids)}", "sessionID": session["id"], "time": {"created": clock}}
        if info["role"] == "user":
            info = settings | {key: value for key, value in info.items() if key != "summary"} | own
            prompt = info["id"]
        else:
            folders = {"cwd": session["directory"], "root": session["directory"]}
            info = {"agent": settings["agent"], "mode": settings["agent"], "path": folders} | settings["model"] | info
            info |= own | {"parentID": prompt or info.get("parentID"), "cost": 0, "tokens": NO_USAGE}
            info["time"]["completed"] = clock
        links = {"sessionID": session["id"], "messageID": info["id"]}
        parts = [part | links | {"id": f"prt_{next(ids)}"} for part in parts]
        _keep_note(parts, note_of(message))
        yield {"info": info, "parts": parts}


def _with_requests(messages: Sequence[Fields]) -> Iterator[Fields]:
    for message in messages:
        if message["info"].get("summary") is True:
            yield {"info": {"role": "user"}, "parts": [{"type": "compaction", "auto": False}]}
        yield message


def _keep_note(parts: Sequence[Fields], note: Fields) -> None:
    """An import drops unknown fields, except in the `metadata` of these parts."""
    for part in parts:
        if part.get("type") in ("text", "reasoning", "tool"):
            part["metadata"] = table(part, "metadata") | {NOTE: note}
            return
