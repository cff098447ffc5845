"""What a history shows for a fact. Drafts, their checks and audits are all made from it."""

from collections.abc import Callable

from msgspec import Struct, field

from ctxvet.session.tools import Role, TodoStatus

from . import document as doc

Mask = Callable[[str], str]  # hides the secrets in a whole text


class Excerpt(Struct, frozen=True):
    """A text, and the item that it comes from."""

    text: str
    source: str
    detail: str = ""


class OpenTodo(Struct):
    """An entry of the agent's to-do list that is not done."""

    text: str
    status: TodoStatus
    source: str


class Evidence(Struct):
    """All that code can tell from a history without knowing what a sentence means."""

    cwd: str
    # The person's words are keyed by their text, so that nothing is there twice.
    prompts: dict[str, Excerpt] = field(default_factory=dict)  # a detail is the occasion of one that is no request
    requests: list[str] = field(default_factory=list)  # in order, with repeats
    unreviewed: list[Excerpt] = field(default_factory=list)  # their own prose that no review has met yet
    rules: dict[str, Excerpt] = field(default_factory=dict)
    reviewed_rules: set[str] = field(default_factory=set)
    briefs: list[str] = field(default_factory=list)  # what another agent told this one to do
    plan: Excerpt | None = None
    changed: dict[str, str] = field(default_factory=dict)  # each path with its source
    todos: dict[str, OpenTodo] = field(default_factory=dict)
    tools: dict[str, Role] = field(default_factory=dict)
    # These are checkpoint entries already.
    commits: list[str] = field(default_factory=list)
    running: dict[str, str] = field(default_factory=dict)  # by the job's id
    test: Excerpt | None = None  # its detail is the command, if that failed
    edited_since_test: bool = False
    # These come from earlier compactions.
    summary: Excerpt | None = None  # the latest text that a model wrote
    history_before_summary: bool = False
    earlier_work: list[str] = field(default_factory=list)
    older_messages: list[str] = field(default_factory=list)  # the entry that says where they are archived
    added: doc.Sections = field(default_factory=dict)  # what a person wrote into a checkpoint

    def add_prompt(self, prompt: Excerpt) -> None:
        """A repeated message moves to its latest place, unless it is the first."""
        if prompt.text != next(iter(self.prompts), None):
            self.prompts.pop(prompt.text, None)
        self.prompts[prompt.text] = prompt
        if not prompt.detail:
            self.requests.append(prompt.text)

    def add_reviewed_rule(self, rule: str, source: str) -> None:
        self.rules.setdefault(rule, Excerpt(rule, source))
        self.reviewed_rules.add(rule)

    def relative(self, path: str) -> str:
        """Returns one name for a file, whether the agent gave it from the root or from the working directory."""
        if self.cwd:
            for separator in "/\\":
                path = path.removeprefix(self.cwd.rstrip(separator) + separator)
        return path.removeprefix("./")

    def unread_tools(self) -> list[str]:
        """Returns the names of the tools that were called, if not one of them is understood."""
        return list(self.tools) if set(self.tools.values()) <= {Role.OTHER, Role.NONE} else []
