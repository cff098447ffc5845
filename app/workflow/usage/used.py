"""Which skills and MCP servers a context used, itself or through its subagents."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ctxvet.errors import CtxvetError
from ctxvet.session.context import Session
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.session.tools import Role
from ctxvet.transcripts.transcript import Transcript

_SKILL_FILE = "/SKILL.md"
_DEEPEST_SUBAGENT = 3  # also ends a circle of files that name each other


def with_subagents(transcript: Transcript, context: Session, depth: int = 0) -> Iterator[Item]:
    yield from context.items
    if depth == _DEEPEST_SUBAGENT:
        return
    for item in context.items:
        if item.kind is Kind.TOOL_USE and item.tool.role is Role.SUBAGENT:
            with suppress(CtxvetError, OSError):  # a damaged subagent must not hide its parent
                if subagent := transcript.subagent(item):
                    for inner in _contexts(subagent):
                        yield from with_subagents(subagent, inner, depth + 1)


def used_skills(items: Iterable[Item]) -> Iterator[str]:
    """Some agents have a tool for it, and others read the skill's file."""
    for item in items:
        if item.topic is Topic.INVOKED_SKILL or item.tool.role is Role.SKILL:
            yield from (item.name, *(part.name for part in item.parts))
        for path in item.tool.paths:
            if path.replace("\\", "/").endswith(_SKILL_FILE):
                yield path.replace("\\", "/").split("/")[-2]


def used_servers(items: Iterable[Item]) -> Iterator[str]:
    return (item.tool.server for item in items if item.tool.server)


def _contexts(transcript: Transcript) -> Iterator[Session]:
    context: Session | None = transcript.read()
    while context:
        yield context
        context = transcript.earlier(context, sized=False)
