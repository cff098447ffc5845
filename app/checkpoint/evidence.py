"""Gathers the evidence from a history, in one pass."""

import re
from collections.abc import Iterable, Set

from msgspec.structs import replace

from ctxvet.session.items import Author, Item, Kind, ReadBody, Topic
from ctxvet.session.tools import Outcome, Role, TodoStatus
from ctxvet.text import one_line, sendable

from .findings import AgentMessage, Change, Job, Setback, Todo
from .findings import Evidence as Evidence
from .findings import Finding as Finding
from .readback import take_in
from .shell import ShellReader
from .spoken import WordsReader

_DEFINITION = re.compile(
    r"^[ \t+]{0,8}(?:(?:export|default|pub|public|private|static|async|final) ){0,3}"
    r"(?:def|class|func|function|fn|struct|interface|enum|trait|type) (?:\([^)\n]{1,80}\) )?(\w{2,80})",
    re.MULTILINE,
)
_NAMES_PER_FILE, _BRIEF_PARTS = 6, 50
# A slip with one of these is put right at once, and teaches nothing.
_ROUTINE = (Role.READ, Role.GREP, Role.GLOB, Role.EDIT, Role.WRITE, Role.TODO)


def gather(items: Iterable[Item], read: ReadBody, cwd: str, drafted: Set[str] = frozenset()) -> Evidence:
    """`drafted` holds the fingerprints that version 0.1 kept of the entries that it drafted."""
    return gather_onto(Evidence(cwd), items, read, drafted)


def gather_onto(earlier: Evidence, items: Iterable[Item], read: ReadBody, drafted: Set[str]) -> Evidence:
    """`earlier` is changed. It must stem from summaries and the person's words alone, which leave no call open."""
    gatherer = _Gatherer(earlier, read, drafted)
    for item in items:
        gatherer.take(item)
    gatherer.flush(ends_turn=True)
    return gatherer.evidence


class _Gatherer:
    """Follows turns and pairs calls, and hands each thing to what understands it."""

    def __init__(self, evidence: Evidence, read: ReadBody, drafted: Set[str]) -> None:
        self.evidence, self.read, self.drafted = evidence, read, drafted
        self.words, self.shell = WordsReader(evidence), ShellReader(evidence, read)
        self.calls: dict[str, Item] = {}
        self.job_calls: dict[str, Item] = {}  # by handle
        self.brief_parts: list[str] = []  # since the agent last spoke
        self.speaking: list[Item] = []
        self.proposal: Item | None = None  # a reply with a plan, not yet acted on
        self.setback: Setback | None = None  # that the agent has not spoken of yet

    def take(self, item: Item) -> None:
        if item.kind is Kind.ASSISTANT:
            self._reply(item)
        elif item.kind is Kind.USER:
            self._turn(item)
        elif item.kind is Kind.TOOL_USE:
            self._call(item)
        elif item.kind is Kind.SUMMARY:
            self._summary(item)
        elif item.kind is Kind.TOOL_RESULT and (call := self.calls.pop(item.tool_use_id, None)):
            self._result(call, item)
        if item.kind is not Kind.TOOL_USE and item.tool.outcome is not Outcome.RUNNING:
            self._job_ended(item)
        if _is_report(item):
            self.evidence.reports.append(item)
        if item.typed:
            self.words.take(item, self.read(item))

    def flush(self, ends_turn: bool) -> None:
        evidence = self.evidence
        prompt = evidence.requests[-1].text if evidence.requests else ""
        for item in self.speaking:
            evidence.said.append(AgentMessage(item, ends_turn and item is self.speaking[-1], evidence.edits, prompt))
        if ends_turn and self.speaking:
            evidence.steps.clear()
            evidence.results.clear()
        else:
            evidence.steps += self.speaking
        self.speaking = []

    def _reply(self, item: Item) -> None:
        if item.cleared or item.author is Author.CLIENT or not self.read(item).text.strip():
            return
        self.speaking.append(item)
        if item.topic is Topic.PLAN:
            self.proposal = item
        self.brief_parts = []
        self.evidence.unanswered = False
        if self.setback:
            self.setback.reaction, self.setback = item, None

    def _turn(self, item: Item) -> None:
        self.flush(ends_turn=True)
        self.setback = None
        if item.topic is Topic.PLAN:
            self._adopt_proposal()
        elif item.topic is Topic.BRIEF:
            self.brief_parts.append(sendable(self.read(item).text))
            self.evidence.brief = "\n".join(self.brief_parts[-_BRIEF_PARTS:])

    def _call(self, call: Item) -> None:
        self.flush(ends_turn=False)
        self.setback = None  # the agent went on without a word
        self.evidence.unanswered = False
        self.calls[call.tool_use_id] = call
        self.evidence.steps.append(call)
        self.evidence.tools[call.tool.name] = call.tool.role

    def _summary(self, item: Item) -> None:
        evidence, text = self.evidence, sendable(self.read(item).text)
        if item.topic is Topic.CHECKPOINT:
            take_in(text.partition("\n\n")[2], item.id, self.words, self.drafted)
        elif text.strip():
            evidence.native_summary = item
            evidence.said_before_summary = len(evidence.said) + len(self.speaking)
            evidence.history_before_summary = bool(evidence.said or evidence.checkpoint)

    def _result(self, call: Item, result: Item) -> None:
        evidence, tool = self.evidence, call.tool
        evidence.results[call.tool_use_id] = result
        earlier_tests = len(evidence.tests)
        if result.tool.outcome is Outcome.RUNNING:
            self._job_started(call, result)
        if tool.role is Role.SHELL:
            self.shell.take(call, result)
        elif not result.failed:
            self._effect(call, result)
        slipped = result.failed and tool.role not in _ROUTINE and result.tool.outcome is not Outcome.REFUSED
        if slipped or (result.failed and result.typed) or any(run.failed for run in evidence.tests[earlier_tests:]):
            self.setback = Setback(call, result)
            evidence.setbacks.append(self.setback)

    def _effect(self, call: Item, result: Item) -> None:
        evidence, role = self.evidence, call.tool.role
        if call.tool.changes_files:
            self._adopt_proposal()
            self._edit(call)
        elif role is Role.READ and call.path:
            name = evidence.relative(call.path)
            evidence.viewed.pop(name, None)
            evidence.viewed[name] = result.id
        elif role is Role.PLAN:
            self._plan(call, result)
        elif role is Role.TODO:
            self._todos(call, result)

    def _adopt_proposal(self) -> None:
        self.evidence.plan, self.proposal = self.proposal or self.evidence.plan, None

    def _plan(self, call: Item, result: Item) -> None:
        """The person may edit a plan before they approve it. What they add is their words."""
        proposed, approved = self.read(call).details.content, self.read(result).details.content
        self.evidence.plan = result if approved else call
        known = set(map(str.strip, proposed.split("\n")))
        added = [line for line in approved.split("\n") if line.strip() and line.strip() not in known]
        if proposed and added:
            self.words.added_to_plan(result, "\n".join(added))

    def _job_started(self, call: Item, result: Item) -> None:
        handle = result.tool.handle
        if handle and handle not in self.evidence.running:  # a later look at it says "running" too
            given = self.read(call).details
            what = one_line(given.content or self.evidence.local(given.target) or call.title)
            self.evidence.running[handle] = Job(handle, what, call.tool.role is Role.SUBAGENT)
            self.job_calls[handle] = call

    def _job_ended(self, item: Item) -> None:
        if item.tool.role is Role.TODO or not self.evidence.running.pop(item.tool.handle, None):
            return
        call = self.job_calls.pop(item.tool.handle, None)
        if call and call.tool.role is Role.SHELL:
            self.shell.take(call, item, replace(call.tool, outcome=item.tool.outcome))

    def _edit(self, call: Item) -> None:
        evidence, given = self.evidence, self.read(call).details
        for path in call.tool.paths:
            new_text = [given.content, *(edit.new for edit in given.edits if edit.path in (path, ""))]
            names = _DEFINITION.findall("\n".join(new_text))[:_NAMES_PER_FILE]
            name = evidence.relative(path)
            old = evidence.changed.pop(name, None) or Change(call.id)
            known = tuple(dict.fromkeys([*old.names, *names]))[-_NAMES_PER_FILE:]
            evidence.edits += 1
            written = old.written or call.tool.role is Role.WRITE
            evidence.changed[name] = Change(call.id, old.edits + 1, written, evidence.edits, known)

    def _todos(self, call: Item, result: Item) -> None:
        given, todos = self.read(call).details, self.evidence.todos
        self.evidence.todos_current = True
        if given.replaces_todos:
            todos.clear()
        for todo in given.todos:
            text = one_line(todo.text, 400)
            key = todo.key or result.tool.handle or text
            if key in todos:
                todos[key].status = todo.status or todos[key].status
            elif text:
                todos[key] = Todo(text, todo.status or TodoStatus.PENDING, call.id)


def _is_report(item: Item) -> bool:
    if item.cleared or item.tool.outcome is not Outcome.OK:
        return False
    from_subagent = item.kind is Kind.TOOL_RESULT and item.tool.role is Role.SUBAGENT
    return from_subagent or (item.topic is Topic.REPORT and item.author is Author.OTHER_AGENT)
