"""Reads typed facts from a tool call, by a table of one agent's tool and argument names."""

import re
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.session import commands
from ctxvet.session.items import ItemPart, Kind, Layer, Topic
from ctxvet.session.tools import ALL_LINES, CallDetails, Edit, Role, Todo, TodoStatus, ToolFacts
from ctxvet.text import one_line, printable

from .fields import Fields, as_json, count, string, tables
from .pieces import Piece

Names = tuple[str, ...]
# These arguments mean the same in every agent that has them.
_COMMAND = ("command", "cmd")
_PATH = ("file_path", "filePath", "notebook_path", "path")
_OLD_TEXT = ("old_string", "oldString", "old_text", "oldText")
_NEW_TEXT = ("new_string", "newString", "new_text", "newText", "new_source")
_TODO_TEXT = ("content", "subject", "step")
_OPEN_STATUSES = {"pending": TodoStatus.PENDING, "in_progress": TodoStatus.IN_PROGRESS}
_CHARACTERS_PER_TOKEN = 4
_shown = lru_cache(maxsize=2048)(one_line)  # the same names come in every session
_FILE_ROLES = (Role.READ, Role.WRITE, Role.EDIT)


class Toolset(Struct, frozen=True, kw_only=True):
    """One agent's tools by role, and the names of those arguments that are its own."""

    roles: Mapping[str, Role]
    target: Names = ()  # a pattern, a query, a URL or a description
    content: Names = ()  # the text of a file, a plan or a brief
    job: Names = ()  # names a background job that the call looks at or stops

    def call(self, name: str, call_id: str, arguments: Any) -> Piece:
        fields = arguments if isinstance(arguments, dict) else {}
        name = printable(name)
        role = self.roles.get(name, Role.OTHER)
        text = as_json(arguments)
        path = _text(fields, _PATH)
        details = self._details(role, fields, path)
        is_about_file = path and (role in _FILE_ROLES or not details.target)
        server = mcp_server(name)
        facts = ToolFacts(
            name,
            role,
            server=server,
            paths=(path,) if is_about_file else (),
            line_range=_line_range(fields) if path else ALL_LINES,
            request=zlib.crc32(text.encode()),
            handle=_text(fields, self.job) if role in (Role.SHELL, Role.OTHER) and not server else "",
        )
        if role is Role.SHELL and details.target:
            facts = with_command(facts, details.target)
        elif details.replaces_todos and {todo.status for todo in details.todos} == {TodoStatus.CLOSED}:
            facts = replace(facts, completes_all_todos=True)
        title = _todo_title(details) or (path if is_about_file else details.purpose)
        piece = Piece(Kind.TOOL_USE, name, text, title, tool_use_id=call_id, tool=facts, details=details)
        piece.arguments = fields or None
        if role in (Role.SUBAGENT, Role.SKILL):
            piece.name = one_line(details.target, 100)
        return piece

    def _details(self, role: Role, fields: Fields, path: str) -> CallDetails:
        target = _text(fields, _COMMAND) or _text(fields, self.target)
        if role is Role.TODO:
            return _todos(fields)
        # Another tool's description may be anything, such as the text of a ticket.
        description = string(fields, "description") if role in (Role.SHELL, Role.SUBAGENT) else ""
        edits = _edits(fields, path) if role is Role.EDIT else ()
        return CallDetails(target, _text(fields, self.content), edits, description=description)


def part(layer: Layer, name: str, text: str, server: str = "", topic: Topic = Topic.NONE) -> ItemPart:
    return ItemPart(layer, _shown(name), len(text) // _CHARACTERS_PER_TOKEN + 1, _shown(server), topic)


def definitions_piece(tools: Iterable[Any]) -> Piece:
    """Returns the tools of a request.

    A deferred one is declared, but enters the context only when the agent loads it.
    """
    loaded = [tool for tool in tools if isinstance(tool, dict) and not tool.get("defer_loading")]
    texts = [as_json(tool) for tool in loaded]
    names = [str(tool.get("name") or tool.get("type")) for tool in loaded]
    parts = (part(Layer.TOOLS, name, text, mcp_server(name)) for name, text in zip(names, texts, strict=True))
    whole, title = f"[{','.join(texts)}]", f"{len(loaded)} definitions"
    return Piece(Kind.PREFIX, "tools", whole, title, layer=Layer.TOOLS, block=1, parts=tuple(parts))


def mcp_server(tool_name: str) -> str:
    return tool_name.split("__")[1] if tool_name.startswith("mcp__") else ""


def with_command(facts: ToolFacts, command: str) -> ToolFacts:
    """Two runs of one command ask for the same thing, however each is described."""
    return replace(
        facts,
        role=Role.RECALL if commands.recalls(command) else facts.role,
        program=commands.main_program(command),
        request=zlib.crc32(command.encode()),
        runs_tests=commands.runs_tests(command),
        commits=commands.commits(command),
    )


def _edits(fields: Fields, path: str) -> tuple[Edit, ...]:
    listed = tables(fields, "edits") or [fields]
    return tuple(Edit(path, _text(edit, _OLD_TEXT), _text(edit, _NEW_TEXT)) for edit in listed)


def _todos(fields: Fields) -> CallDetails:
    listed = fields.get("todos", fields.get("plan"))
    if isinstance(listed, list):
        return CallDetails(todos=tuple(map(_todo, tables(listed))), replaces_todos=True)
    return CallDetails(todos=(_todo(fields),))


def _todo(fields: Fields) -> Todo:
    given = string(fields, "status")
    status = _OPEN_STATUSES.get(given, TodoStatus.CLOSED) if given else None
    return Todo(_text(fields, _TODO_TEXT), status, str(fields.get("taskId", "")))


def _line_range(fields: Fields) -> range:
    """The pages of a PDF, given as "3" or "1-5", stand for its lines."""
    if pages := re.findall(r"[0-9]{1,6}", string(fields, "pages")[:40]):
        return range(int(pages[0]), max(map(int, pages)) + 1)
    first, length = count(fields, "offset") or 1, count(fields, "limit")
    return range(first, first + length if length else ALL_LINES.stop)


def _todo_title(details: CallDetails) -> str:
    if details.replaces_todos:
        closed = sum(todo.status is TodoStatus.CLOSED for todo in details.todos)
        return f"{closed} of {len(details.todos)} done"
    return next((f"#{todo.key} {todo.status or ''}" if todo.key else todo.text for todo in details.todos), "")


def _text(fields: Fields, names: Names) -> str:
    for name in names:
        if (value := fields.get(name)) and isinstance(value, str):
            return value
    return ""
