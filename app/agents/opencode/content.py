"""What one stored message adds to a request."""

from collections.abc import Callable, Iterator

from ctxvet.session.items import Author, Kind, Layer, Media, Topic
from ctxvet.transcripts.fields import Fields, at, count, string, table, tables
from ctxvet.transcripts.pieces import Piece

from . import attachments, version1
from .fields import PieceSlot, note_of
from .prompts import PLUGIN_PROMPT, notice, prompt_piece, unprompted_piece
from .tools import call_piece, ending, result_piece

RECENT = "recent"
_ATTACHED_AS_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def pieces(message: Fields) -> list[Piece]:
    read = version1.pieces if "parts" in message else _READERS.get(string(message, "type"))
    found = list(read(message)) if read else []
    if note_of(message).get("brief"):
        for piece in found:
            if piece.kind is Kind.USER or piece.name == PLUGIN_PROMPT:
                piece.kind, piece.label, piece.title, piece.words = Kind.USER, "brief", piece.words, ""
                piece.author, piece.topic = Author.OTHER_AGENT, Topic.BRIEF
    sizes = at(note_of(message), "tokens")
    if isinstance(sizes, list) and len(sizes) == len(found) and all(type(size) is int for size in sizes):
        for piece, size in zip(found, sizes, strict=True):
            piece.known_size = count(size)
    return found


def is_finished(message: Fields) -> bool:
    if message.get("type") == "assistant":
        return at(message, "time", "completed") is not None
    return message.get("status") != "running"


def sends_reasoning(reply: Fields) -> bool:
    times = (table(part, "time") for part in tables(reply, "content") if part.get("type") == "reasoning")
    return "error" not in reply and all("completed" in time for time in times if time)


def provider_messages(compaction: Fields) -> list[Fields]:
    """Returns what stands for the earlier context, where that is more than a summary."""
    return tables(compaction, "native", "messages") or tables(compaction, "providerContext", "messages")


def _skill(text: str, name: str) -> Piece:
    return Piece(Kind.SKILL, "skill", text, name, topic=Topic.INVOKED_SKILL, name=name)


def _prompt(message: Fields) -> Iterator[Piece]:
    for index, skill in enumerate(tables(message, "skills")):
        if text := string(skill, "text"):
            yield PieceSlot.SKILL.holding(_skill(text, string(skill, "name")), index)
    if text := string(message, "text"):
        yield Piece(Kind.USER, "you", text) if note_of(message).get("cleared") else prompt_piece(text)
    for index, file in enumerate(tables(message, "files")):
        name, mime = attachments.name_of(file), string(file, "mime")
        if mime in attachments.AS_TEXT:
            text = f"\n\nAttached file: {name}\n\n{attachments.text_of(file)}"
            piece = Piece(Kind.REMINDER, "file", text, name, topic=Topic.ATTACHED_FILE, name=name)
            yield PieceSlot.FILE.holding(piece, index)
        elif mime in _ATTACHED_AS_MEDIA:
            yield PieceSlot.FILE.holding(
                Piece(Kind.IMAGE, "image", "", name, media=(Media(mime, string(file, "data")),)), index
            )


def _reply(message: Fields) -> Iterator[Piece]:
    content, results = tables(message, "content"), []
    has_reasoning = sends_reasoning(message)
    for index, part in enumerate(content):
        kind, text = part.get("type"), string(part, "text")
        if kind == "text" and text:
            yield PieceSlot.CONTENT.holding(Piece(Kind.ASSISTANT, "assistant", text), index)
        elif kind == "reasoning" and has_reasoning and (text or part.get("native")):
            yield PieceSlot.CONTENT.holding(
                Piece(Kind.THINKING, "thinking", text, opaque=bool(part.get("native"))), index
            )
        elif kind == "tool":
            yield PieceSlot.CONTENT.holding(call_piece(part), index)
            results += [PieceSlot.RESULT.holding(result, index)] if (result := result_piece(part)) else []
    yield from results


def _synthetic(message: Fields) -> Iterator[Piece]:
    """Yields what the client or a plugin says in the person's role."""
    text, metadata = string(message, "text"), table(message, "metadata")
    source, title = string(metadata, "source"), string(message, "description")
    if source not in ("shell", "subagent"):
        yield unprompted_piece(text, source or "synthetic", title)
        return
    facts = ending(metadata, string(metadata, "state"))
    author = Author.OTHER_AGENT if source == "subagent" else Author.TOOL
    yield Piece(Kind.REMINDER, source, text, title, tool=facts, author=author, topic=Topic.REPORT, name=title)


def _system(message: Fields) -> Iterator[Piece]:
    yield notice(string(message, "text"), "instructions", string(message, "description"))


def _invoked_skill(message: Fields) -> Iterator[Piece]:
    yield _skill(string(message, "text"), string(message, "name"))


def _own_command(message: Fields) -> Iterator[Piece]:
    """Yields a command that the person ran. In the background, its news comes as a synthetic message."""
    if at(message, "metadata", "background") is not True:
        command = string(message, "command")
        text = f"The user ran this command:\n{command}\n\nOutput:\n{string(message, 'output', 'output')}"
        yield notice(text, "shell", command)


def _move(message: Fields) -> Iterator[Piece]:
    yield notice(f"The working directory is now {string(message, 'location', 'directory')}.", "directory")


def _compaction(message: Fields) -> Iterator[Piece]:
    if message.get("status") != "completed":
        return
    if kept := provider_messages(message):
        texts = (string(part, "text") for entry in kept for part in tables(entry, "content"))
        yield Piece(Kind.SUMMARY, "summary", "\n\n".join(filter(None, texts)), "the provider's summary", opaque=True)
        return
    yield Piece(Kind.SUMMARY, "summary", string(message, "summary"))
    if recent := string(message, "metadata", RECENT) or string(message, RECENT):
        tail = Piece(Kind.REMINDER, RECENT, recent, "the last messages, as text", name=RECENT, layer=Layer.SUMMARY)
        yield PieceSlot.RECENT.holding(tail)


_READERS: dict[str, Callable[[Fields], Iterator[Piece]]] = {
    "user": _prompt,
    "assistant": _reply,
    "synthetic": _synthetic,
    "system": _system,
    "skill": _invoked_skill,
    "shell": _own_command,
    "location-switched": _move,
    "compaction": _compaction,
}
