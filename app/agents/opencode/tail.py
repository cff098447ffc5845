"""The messages that a compaction keeps. OpenCode sends them as one text, without reasoning and with short results."""

from collections.abc import Iterable, Iterator

from ctxvet.transcripts.fields import Fields, as_json, at, string, table, tables

from .attachments import name_of

_RESULT_CHARACTERS = 1250


def flattened(messages: Iterable[Fields]) -> str:
    return "\n\n".join(filter(None, ("\n".join(_lines(message)) for message in messages)))


def _lines(message: Fields) -> Iterator[str]:
    text = string(message, "text")
    match message.get("type"):
        case "user":
            skills = (skill for skill in tables(message, "skills") if "text" in skill)
            yield from map(_skill, skills)
            yield f"[User]: {text}"
            yield from (f"[Attached {string(file, 'mime')}: {name_of(file)}]" for file in tables(message, "files"))
        case "assistant":
            yield from (line for part in tables(message, "content") for line in _part_lines(part))
        case "synthetic":
            yield f"[Synthetic context]: {text}"
        case "skill":
            yield _skill(message)
        case "shell" if at(message, "metadata", "background") is not True:
            yield f"[Shell]: {string(message, 'command')}\n{_cut(string(message, 'output', 'output'))}"
        case "location-switched":
            yield f"[User]: The working directory is now {string(message, 'location', 'directory')}."


def _skill(skill: Fields) -> str:
    return f"[Skill activated: {string(skill, 'name')}]\n{string(skill, 'text')}"


def _part_lines(part: Fields) -> Iterator[str]:
    if part.get("type") == "text":
        yield f"[Assistant]: {string(part, 'text')}"
    if part.get("type") != "tool":
        return
    state = table(part, "state")
    arguments = string(state, "input") or as_json(state.get("input"))
    yield f"[Assistant tool call]: {string(part, 'name')}({arguments})"
    if state.get("status") == "completed":
        yield "[Tool result]: " + _cut("\n".join(map(_block_text, tables(state, "content"))))
    elif state.get("status") == "error":
        yield f"[Tool error]: {string(state, 'error', 'message')}"


def _block_text(block: Fields) -> str:
    if block.get("type") == "text":
        return string(block, "text")
    return f"[Attached {': '.join(filter(None, (string(block, 'mime'), string(block, 'name'))))}]"


def _cut(text: str) -> str:
    return text if len(text) <= _RESULT_CHARACTERS else f"{text[:_RESULT_CHARACTERS]}\n[truncated]"
