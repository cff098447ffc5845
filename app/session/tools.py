"""What a tool call does and how it ended, in terms that hold for every agent. The readers set these."""

import re
from collections.abc import Set
from enum import StrEnum

from msgspec import Struct

ALL_LINES = range(1, 2**31)
_LEADING_CD = re.compile(r"""\A\s*(?:cd +(?:"[^"\n]*+"|'[^'\n]*+'|\\.|[^\s;&|"'\\])++ *+(?:&&|;|\n)\s*+(?=\S))+""")


class Role(StrEnum):
    """The job of a tool. The keys can stand in the config's `micro.tools`."""

    NONE = "none"  # the item is no tool call or result
    READ = "read"
    WRITE = "write"  # a whole file
    EDIT = "edit"
    SHELL = "bash"
    GREP = "grep"
    GLOB = "glob"
    WEB_SEARCH = "websearch"
    WEB_FETCH = "webfetch"
    SUBAGENT = "subagent"
    TODO = "todo"
    PLAN = "plan"  # puts a plan to the person for approval
    QUESTION = "question"  # asks the person
    SKILL = "skill"
    COMPACT = "compact"
    RECALL = "recall"
    OTHER = "other"


class CallOutcome(StrEnum):
    """How a call ended."""

    OK = "ok"
    FAILED = "failed"
    REFUSED = "refused"  # it never ran: a rule or a hook denied it, or it was malformed
    REJECTED = "rejected"  # it never ran: the person said no
    INTERRUPTED = "interrupted"  # the person stopped the turn while it waited or ran
    RUNNING = "running"  # the result is a receipt, and the work goes on in the background
    STOPPED = "stopped"  # it began, and was killed or timed out


class ToolFacts(Struct, frozen=True, gc=False):
    """Read from a call's whole arguments. Its result has the same facts, and the outcome."""

    name: str = ""
    role: Role = Role.NONE
    server: str = ""  # the MCP server that offers the tool
    paths: tuple[str, ...] = ()  # the files that it reads or changes
    line_range: range = ALL_LINES
    program: str = ""  # what a shell command mainly runs: grep, pytest
    request: int = 0  # a checksum, equal for two calls that ask for the same thing
    runs_tests: bool = False
    commits: bool = False
    completes_all_todos: bool = False
    outcome: CallOutcome = CallOutcome.OK
    exit_code: int | None = None
    handle: str = ""  # by which later calls name what this one started: a job, a subagent, a to-do

    def is_among(self, names: Set[str]) -> bool:
        """`names` are of tools or roles, in lower case."""
        return self.name.lower() in names or self.role in names

    @property
    def changes_files(self) -> bool:
        return self.role in (Role.WRITE, Role.EDIT)

    @property
    def never_ran(self) -> bool:
        return self.outcome in (CallOutcome.REFUSED, CallOutcome.REJECTED)


NO_TOOL = ToolFacts()


class Edit(Struct, frozen=True):
    """One replacement in a file."""

    path: str
    old: str
    new: str


class TodoStatus(StrEnum):
    """How far a to-do has come."""

    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    CLOSED = "closed"  # done, cancelled or deleted


class Todo(Struct, frozen=True):
    """An entry of the agent's to-do list, or a change to one."""

    text: str = ""  # "": unchanged
    status: TodoStatus | None = None  # None: unchanged
    key: str = ""  # "" for a new entry; the result's `handle` then names it


class CallDetails(Struct, frozen=True):
    """The arguments of a call by their meaning. They can be long, so they come with the body."""

    target: str = ""  # the whole command, pattern, query or URL
    content: str = ""  # of a file that is written whole, a plan, a brief; of a result, less the client's frame
    edits: tuple[Edit, ...] = ()
    todos: tuple[Todo, ...] = ()
    replaces_todos: bool = False  # `todos` is the whole list
    description: str = ""  # what the agent said that the call is for

    @property
    def short_target(self) -> str:
        """Returns the target, without the `cd` that a command opens with."""
        return _LEADING_CD.sub("", self.target)

    @property
    def purpose(self) -> str:
        return self.description or self.short_target


NO_DETAILS = CallDetails()
