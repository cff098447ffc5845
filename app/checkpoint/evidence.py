"""What a conversation establishes, gathered by code: the basis of local drafts, the checklist and audits."""

import re
from collections.abc import Iterable, Set

from msgspec import Struct, field

from ctxvet.compaction.risks import test_failed
from ctxvet.session import marks
from ctxvet.session.items import Item, Kind, ReadBody, Topic
from ctxvet.session.tools import Outcome, Role, TodoStatus
from ctxvet.text import one_line

from . import document as doc
from .authorship import Record, fingerprint, split_by_author, split_record
from .openings import CHANGED, FAILED, TEST_RUN, TODO
from .outputs import failure_lines
from .pastes import is_shortened, verbatim_parts
from .rules import rules_in

_CARRIED_FILE = re.compile(rf"{CHANGED}`(.+?)` \([^)]*\)(?:: (.*))?")
_CARRIED_TODO = re.compile(rf"{TODO}(?: #(\w+))?( \(in progress\))?: (.*)")
_CARRIED_COMMAND = re.compile(r"- [^`\n]*`+ ?(.*?) ?`+$", re.MULTILINE)
_COMMIT_LINE = re.compile(r"^\[[^\]\n]+ [0-9a-f]{7,}\] .+", re.MULTILINE)
_DEFINITION = re.compile(
    r"^[ \t+]{0,8}(?:(?:export|default|pub|public|private|static|async|final) ){0,3}"
    r"(?:def|class|func|function|fn|struct|interface|enum|trait|type) (?:\([^)\n]{1,80}\) )?(\w{2,80})",
    re.MULTILINE,
)
_NAMES_PER_FILE = 6


class Finding(Struct, frozen=True):
    text: str
    source: str  # the item that it comes from
    detail: str = ""


class Change(Struct):
    source: str
    edits: int = 0
    written: bool = False
    call: Item | None = None  # the last edit
    names: tuple[str, ...] = ()  # of the functions and types that the edits hold


class Todo(Struct):
    text: str
    status: str
    source: str


class CommandRun(Struct, frozen=True):
    command: str
    failed: bool
    output: str
    source: str
    edits_before: int


class AgentMessage(Struct):
    item: Item
    ends_turn: bool
    edits_before: int
    prompt: str  # the one before it
    answer: str = ""  # the one after it


class Job(Struct, frozen=True):
    """A command or a subagent that goes on in the background."""

    handle: str
    what: str
    is_agent: bool


class Evidence(Struct):
    cwd: str
    prompts: dict[str, Finding] = field(default_factory=dict)  # by text, so that nothing is there twice
    rules: dict[str, Finding] = field(default_factory=dict)
    doubtful: dict[str, Finding] = field(default_factory=dict)
    revoked: dict[str, str] = field(default_factory=dict)
    reviewed_rules: set[str] = field(default_factory=set)
    running: dict[str, Job] = field(default_factory=dict)
    tools: dict[str, Role] = field(default_factory=dict)
    answers: list[Finding] = field(default_factory=list)
    changed: dict[str, Change] = field(default_factory=dict)
    viewed: dict[str, str] = field(default_factory=dict)
    todos: dict[str, Todo] = field(default_factory=dict)
    tests: list[CommandRun] = field(default_factory=list)
    failures: dict[str, CommandRun] = field(default_factory=dict)  # commands that have not succeeded since
    commits: list[str] = field(default_factory=list)
    said: list[AgentMessage] = field(default_factory=list)
    reports: list[Item] = field(default_factory=list)  # of subagents
    plan: Item | None = None
    edits: int = 0
    steps: list[Item] = field(default_factory=list)  # replies and results of a turn that has not ended
    checkpoint: doc.Sections = field(default_factory=dict)  # its drafted entries, less those taken in above
    added: doc.Sections = field(default_factory=dict)  # what a person added to it
    native_summary: Item | None = None
    history_before_summary: bool = False

    def relative(self, path: str) -> str:
        """One name for a file, whether the agent gave it from the root or from the working directory."""
        for separator in "/\\":
            path = path.removeprefix(self.cwd.rstrip(separator) + separator) if self.cwd else path
        return one_line(path.removeprefix("./"), 400)

    def unread_tools(self) -> list[str]:
        """The names of the tools that were called, if not one of them is understood."""
        return list(self.tools) if set(self.tools.values()) <= {Role.OTHER, Role.NONE} else []

    def open_todos(self) -> dict[str, Todo]:
        return {key: todo for key, todo in self.todos.items() if todo.status in ("pending", "in_progress")}

    def open_errors(self) -> list[CommandRun]:
        failing = [run for run in self.tests[-1:] if run.failed]
        return failing + list(self.failures.values())[-3:]


def gather(items: Iterable[Item], read: ReadBody, cwd: str, drafted: Set[str] = frozenset()) -> Evidence:
    """`drafted` holds the fingerprints of the entries that earlier drafts were given."""
    gatherer = _Gatherer(Evidence(cwd), read, drafted)
    for item in items:
        gatherer.take(item)
    gatherer.flush(ends_turn=True)
    return gatherer.evidence


class _Gatherer:
    _FAILURE_MEMORY = 25  # a failure that this many commands have followed is history

    def __init__(self, evidence: Evidence, read: ReadBody, drafted: Set[str]) -> None:
        self.evidence, self.read, self.drafted = evidence, read, drafted
        self.prompt = ""
        self.reviewed: list[str] = []
        self.shortened: list[str] = []
        self.calls: dict[str, Item] = {}
        self.speaking: list[Item] = []
        self.commands = 0
        self.decided = ""
        self.failed_at: dict[str, int] = {}

    def take(self, item: Item) -> None:
        if item.kind is Kind.ASSISTANT and not item.cleared:
            self.speaking.append(item)
        elif item.kind is Kind.USER:
            self.flush(ends_turn=True)
        elif item.kind is Kind.TOOL_USE:
            self.flush(ends_turn=False)
            self.calls[item.tool_use_id] = item
            self.evidence.tools[item.tool.name] = item.tool.role
        elif item.kind is Kind.TOOL_RESULT and (call := self.calls.pop(item.tool_use_id, None)):
            self.evidence.steps.append(item)
            self._result(call, item)
        elif item.kind is Kind.SUMMARY:
            text = doc.verbatim(self.read(item).text)
            if text.startswith(marks.CHECKPOINT):
                record, text = split_record(text.partition("\n\n")[2])
                self.reviewed = list(record.reviewed if record else ())
                self._take_in(doc.parse(text), item.id, record)
            elif text.strip():
                self.evidence.native_summary = item
                self.evidence.history_before_summary = bool(self.evidence.said or self.evidence.checkpoint)
        if item.kind is not Kind.TOOL_USE and item.tool.outcome is not Outcome.RUNNING:
            self.evidence.running.pop(item.name if item.topic is Topic.REPORT else item.tool.handle, None)
        if item.typed:
            self._words(item)

    def flush(self, ends_turn: bool) -> None:
        evidence = self.evidence
        for item in self.speaking:
            evidence.said.append(
                AgentMessage(item, ends_turn and item is self.speaking[-1], evidence.edits, self.prompt)
            )
        if ends_turn and self.speaking:
            evidence.steps.clear()
        else:
            evidence.steps += self.speaking
        self.speaking = []

    def _words(self, item: Item) -> None:
        evidence = self.evidence
        words = doc.verbatim(self.read(item).words)
        if (mark := fingerprint(words)) in self.reviewed:
            self.reviewed.remove(mark)
            self.decided = item.id
        if item.kind is Kind.TOOL_RESULT and not item.failed:
            evidence.answers.append(Finding(words, item.id))
            # In "question"="answer", "question"="answer", only the answers can hold the person's rules.
            *earlier, last = words.split('"="')[1:] or [words]
            answers = [*(part.rpartition('", "')[0] or part for part in earlier), last.removesuffix('"')]
            self._add_rules("\n\n".join(answers), item.id)
        elif words.strip():
            about = one_line(f"rejecting {item.label} {evidence.relative(item.title)}", 100) * item.failed
            # A message in a checkpoint's tail is met twice: as the checkpoint carries it, and as it was.
            for carried in [words, *self._shortened_forms(words)]:
                evidence.prompts.pop(carried, None)
            evidence.prompts[words] = Finding(words, item.id, about)
            self._add_rules(words, item.id)
            if evidence.said and evidence.said[-1].ends_turn and not evidence.said[-1].answer:
                evidence.said[-1].answer = words
            self.prompt = words

    def _shortened_forms(self, words: str) -> list[str]:
        return [text for text in self.shortened if all(part in words for part in verbatim_parts(text))]

    def _add_rules(self, words: str, source: str) -> None:
        for rule in rules_in(words) if source != self.decided else ():
            self.evidence.rules[rule] = Finding(rule, source)

    def _result(self, call: Item, result: Item) -> None:
        evidence, tool = self.evidence, call.tool
        if result.tool.outcome is Outcome.RUNNING and result.tool.handle:
            what = one_line(self.read(call).details.target or call.title)
            evidence.running[result.tool.handle] = Job(result.tool.handle, what, tool.role is Role.SUBAGENT)
        elif tool.role is Role.SHELL:
            self._command(call, result)
        elif result.failed:
            return
        elif tool.changes_files:
            self._edit(call)
        elif tool.role is Role.READ and call.path:
            evidence.viewed.pop(name := evidence.relative(call.path), None)
            evidence.viewed[name] = result.id
        elif tool.role is Role.SUBAGENT and not result.cleared and result.tool.outcome is Outcome.OK:
            evidence.reports.append(result)
        elif tool.role is Role.PLAN:
            evidence.plan = call
        elif tool.role is Role.TODO:
            self._todos(call, result)

    def _edit(self, call: Item) -> None:
        evidence, given = self.evidence, self.read(call).details
        names = _DEFINITION.findall("\n".join([given.content, *(edit.new for edit in given.edits)]))
        for path in call.tool.paths:
            old = evidence.changed.pop(name := evidence.relative(path), None) or Change(call.id)
            known = tuple(dict.fromkeys([*old.names, *names[:_NAMES_PER_FILE]]))[-_NAMES_PER_FILE:]
            evidence.changed[name] = Change(
                call.id, old.edits + 1, old.written or call.tool.role is Role.WRITE, call, known
            )
            evidence.edits += 1

    def _command(self, call: Item, result: Item) -> None:
        evidence, command = self.evidence, call.title
        self.commands += 1
        # Git is tried again in other words, where other commands are repeated to the letter.
        committed = not result.failed and call.tool.commits
        evidence.failures = {
            name: run
            for name, run in evidence.failures.items()
            if name != command
            and not (committed and name.startswith("git "))
            and self.commands - self.failed_at.get(name, 0) < self._FAILURE_MEMORY
        }
        if result.cleared and call.tool.runs_tests:
            evidence.tests.clear()  # its outcome is gone, and an earlier one would mislead
        if result.cleared or result.tool.outcome is Outcome.REFUSED:
            return
        if call.tool.runs_tests:
            failed = test_failed(result, self.read)
            output = failure_lines(self.read(result).text, failed)
            evidence.tests.append(CommandRun(command, failed, output, result.id, evidence.edits))
        elif result.failed and (output := failure_lines(self.read(result).text, True, most=4)):
            evidence.failures[command] = CommandRun(command, True, output, result.id, evidence.edits)
            self.failed_at[command] = self.commands
        elif call.tool.commits:
            evidence.commits += _COMMIT_LINE.findall(self.read(result).text)

    def _todos(self, call: Item, result: Item) -> None:
        given, todos = self.read(call).details, self.evidence.todos
        if given.replaces_todos:
            todos.clear()
        for todo in given.todos:
            text = one_line(todo.text, 400)
            key = todo.key or result.tool.handle or text
            if key in todos:
                todos[key].status = todo.status or todos[key].status
            elif text:
                todos[key] = Todo(text, todo.status or TodoStatus.PENDING, call.id)

    def _take_in(self, sections: doc.Sections, source: str, record: Record | None) -> None:
        """An approved checkpoint speaks for everything before it."""
        evidence = self.evidence
        for heading, entries in sections.items():
            if not entries and heading not in doc.KNOWN:  # a heading of the person's own
                evidence.added.setdefault(heading, [])
            for entry in entries:
                if self._take_words(heading, entry, source):
                    continue
                drafted, added = split_by_author(entry, record, self.drafted)
                if added:
                    evidence.added.setdefault(heading, []).append(added)
                if drafted and not self._take_entry(drafted, source):
                    evidence.checkpoint.setdefault(heading, []).append(drafted)

    def _take_words(self, heading: str, entry: str, source: str) -> bool:
        if (words := doc.unfenced(entry, "user")) is not None:
            about = entry[2 : entry.index("\n")].rstrip(":") if entry.startswith("- ") else ""
            self.evidence.prompts[words] = Finding(words, source, about)
            self.shortened += [words] * is_shortened(words)
        elif heading == doc.CONSTRAINTS and entry.startswith("- "):
            self.evidence.rules[entry[2:]] = Finding(entry[2:], source)
            self.evidence.reviewed_rules.add(entry[2:])
        else:
            return False
        return True

    def _take_entry(self, entry: str, source: str) -> bool:
        evidence = self.evidence
        if found := _CARRIED_FILE.fullmatch(entry):
            evidence.changed[found[1]] = Change(source, names=tuple(re.findall(r"\w+", found[2] or "")))
        elif found := _CARRIED_TODO.fullmatch(entry):
            evidence.todos[found[1] or found[3]] = Todo(found[3], "in_progress" if found[2] else "pending", source)
        elif entry.startswith((TEST_RUN, FAILED)) and (found := _CARRIED_COMMAND.match(entry)):
            failed = not entry.startswith(f"{TEST_RUN} passed")
            run = CommandRun(
                found[1], failed, doc.unfenced(entry, "output") or "", source, -("edited since" in entry[:60])
            )
            if entry.startswith(FAILED):
                evidence.failures[run.command] = run
            else:
                evidence.tests.append(run)
        else:
            # A pin comes back from the store for as long as the person keeps it.
            return doc.unfenced(entry, "pinned") is not None
        return True
