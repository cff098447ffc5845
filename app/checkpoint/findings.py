"""What a conversation establishes: the basis of local drafts, the checklist and audits."""

from enum import StrEnum

from msgspec import Struct, field

from ctxvet.session.items import Item
from ctxvet.session.tools import Role, TodoStatus
from ctxvet.text import one_line

from . import document as doc

_OPEN_FAILURES = 3


class Finding(Struct, frozen=True):
    """A text, and where it is from."""

    text: str
    source: str  # the item's id
    detail: str = ""


class Change(Struct):
    """What was done to one file."""

    source: str
    edits: int = 0
    written: bool = False
    last_edit: int = 0  # its number among all edits
    names: tuple[str, ...] = ()  # of the functions and types that the edits hold


class Todo(Struct):
    """An entry of the agent's to-do list."""

    text: str
    status: TodoStatus
    source: str


class Verdict(StrEnum):
    """How a command ended, as far as its result shows."""

    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"


class CommandRun(Struct, frozen=True):
    """A test run, or a command that failed."""

    command: str
    verdict: Verdict
    output: str  # its telling lines
    source: str
    edits_before: int

    @property
    def failed(self) -> bool:
        return self.verdict is Verdict.FAILED


class Job(Struct, frozen=True):
    """A command or a subagent that goes on in the background."""

    handle: str
    what: str
    is_agent: bool


class AgentMessage(Struct):
    """Something that the agent said."""

    item: Item
    ends_turn: bool
    edits_before: int
    prompt: str  # the one before it
    answer: str = ""  # the one after it


class Request(Struct, frozen=True):
    """A message that set the agent to work."""

    text: str
    follows: AgentMessage | None = None  # what the agent had last said
    mid_turn: bool = False  # the agent was still at work on the one before


class Setback(Struct):
    """A call that failed or that the person stopped."""

    call: Item
    result: Item
    reaction: Item | None = None  # what the agent said next


class Evidence(Struct):
    """All that code can tell from a history."""

    cwd: str
    # The person's words, by their text, so that nothing is there twice.
    prompts: dict[str, Finding] = field(default_factory=dict)
    rules: dict[str, Finding] = field(default_factory=dict)
    doubtful: dict[str, Finding] = field(default_factory=dict)  # perhaps rules, or rules for one task
    revoked: dict[str, str] = field(default_factory=dict)  # the later words that seem to take a rule back
    reviewed_rules: set[str] = field(default_factory=set)
    answers: list[Finding] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    unanswered: bool = False  # the agent has done nothing since the latest request
    brief: str = ""  # what another agent last told this one to do
    # The work.
    changed: dict[str, Change] = field(default_factory=dict)
    moved: list[str] = field(default_factory=list)  # shell commands that moved, deleted or rewrote files
    viewed: dict[str, str] = field(default_factory=dict)
    edits: int = 0
    commits: list[str] = field(default_factory=list)
    branch: str = ""
    todos: dict[str, Todo] = field(default_factory=dict)
    todos_current: bool = True  # no commit has come since the agent last touched the list
    tests: list[CommandRun] = field(default_factory=list)
    failures: dict[str, CommandRun] = field(default_factory=dict)  # commands that have not succeeded since
    working: dict[str, int] = field(default_factory=dict)  # how often each command succeeded, the latest last
    running: dict[str, Job] = field(default_factory=dict)
    setbacks: list[Setback] = field(default_factory=list)
    tools: dict[str, Role] = field(default_factory=dict)
    # The agent's account.
    said: list[AgentMessage] = field(default_factory=list)
    reports: list[Item] = field(default_factory=list)  # of subagents
    plan: Item | None = None
    steps: list[Item] = field(default_factory=list)  # replies and calls of a turn that has not ended
    results: dict[str, Item] = field(default_factory=dict)  # of those calls, by their tool_use_id
    # Earlier compactions.
    checkpoint: doc.Sections = field(default_factory=dict)  # its drafted entries, less those taken in above
    added: doc.Sections = field(default_factory=dict)  # what a person added to it
    shortened: list[str] = field(default_factory=list)  # the messages that it holds only in part
    reviewed_tail: list[str] = field(default_factory=list)  # fingerprints of the messages in its tail
    native_summary: Item | None = None
    said_before_summary: int = 0
    history_before_summary: bool = False

    def relative(self, path: str) -> str:
        """One name for a file, whether the agent gave it from the root or from the working directory."""
        for separator in "/\\":
            path = path.removeprefix(self.cwd.rstrip(separator) + separator) if self.cwd else path
        return one_line(path.removeprefix("./"), 400)

    def local(self, command: str) -> str:
        """A command as it could be given in the working directory."""
        if len(self.cwd) < 2:
            return command
        return command.removeprefix(f"cd {self.cwd} && ").replace(f" {self.cwd}/", " ./")

    def unread_tools(self) -> list[str]:
        """The names of the tools that were called, if not one of them is understood."""
        return list(self.tools) if set(self.tools.values()) <= {Role.OTHER, Role.NONE} else []

    def open_todos(self) -> dict[str, Todo]:
        return {key: todo for key, todo in self.todos.items() if todo.status is not TodoStatus.CLOSED}

    def open_errors(self) -> list[CommandRun]:
        failing = [run for run in self.tests[-1:] if run.failed]
        return failing + list(self.failures.values())[-_OPEN_FAILURES:]
