"""Gathers the evidence from a history, in one pass."""

import re
from collections.abc import Iterable, Set

from ctxvet.session.items import Body, Item, Kind, ReadBody, Topic
from ctxvet.session.tools import CallOutcome, Role, TodoStatus
from ctxvet.text import sendable, without_colours

from . import entries
from .authorship import fingerprint
from .entries import code, flat
from .evidence import Evidence, Excerpt, Mask, OpenTodo
from .readback import take_in
from .rules import rules_in, worth_reading
from .words import is_copy

_COMMIT_LINE = re.compile(r"^\[[^\]\n]{1,200}? [0-9a-f]{7,}\] .+", re.MULTILINE)
_COMMIT_MESSAGE = re.compile(
    r"\bcommit\b[^\n]{0,200}?(?:<<[^\n]*\n\s*([^\n]+)|-\w*m\s*[\"'](?!\$\()([^\n\"]+?)[\"'\n])"
)
# After any of these the exit code may be another program's.
_OTHER_PROGRAM = re.compile(r"[|;]|(?<!\\)\n|(?<![<>])&(?!>)")
# An answer may come with the agent's question, as "question"="answer" notes: more.
_ANSWER = re.compile(
    r'"="(.{1,2000}?)"(?=, "| (?:user )?notes: |\W*$)| notes: (.{1,2000}?)(?=, "[^"]*"="|$)', re.DOTALL
)
_TEST_LINES, _TEST_CHARACTERS = 20, 1500


def gather(
    items: Iterable[Item], read: ReadBody, cwd: str, drafted: Set[str] = frozenset(), mask: Mask = str
) -> Evidence:
    """`drafted` holds the fingerprints that version 0.1 kept of the entries that it drafted."""
    gatherer = _Gatherer(Evidence(cwd), read, drafted, mask)
    for item in items:
        gatherer.take(item)
    return gatherer.finish()


def is_lasting(item: Item) -> bool:
    """Tells whether a checkpoint speaks of an item however old it is."""
    is_said = item.typed or item.kind is Kind.SUMMARY or item.topic is Topic.BRIEF
    return is_said or item.tool.changes_files or item.tool.commits


class _Gatherer:
    """Pairs each call with its result, and copies what they and the messages show."""

    def __init__(self, evidence: Evidence, read: ReadBody, drafted: Set[str], mask: Mask) -> None:
        self.evidence, self.read, self.drafted, self.mask = evidence, read, drafted, mask
        self.calls: dict[str, Item] = {}
        self.job_calls: dict[str, Item] = {}  # by the id of the job that each started
        self.test: tuple[Item, Item] | None = None  # the last test's call and result
        self.proposal: Item | None = None  # a reply with a plan that the person has not taken up yet
        self.reviewed_tail: list[str] = []  # fingerprints of the messages that follow the last checkpoint
        self.has_history = False

    def take(self, item: Item) -> None:
        evidence = self.evidence
        if item.kind is Kind.SUMMARY:
            self._summary(item)
        elif item.topic is Topic.BRIEF:
            evidence.briefs.append(self.mask(self.read(item).content))
        elif item.kind is Kind.TOOL_USE:
            self.calls[item.tool_use_id] = item
            evidence.tools[item.tool.name] = item.tool.role
        elif item.kind is Kind.TOOL_RESULT and (call := self.calls.pop(item.tool_use_id, None)):
            self._result(call, item)
        elif item.topic is Topic.PLAN and item.kind is Kind.ASSISTANT:
            self.proposal = item
        elif item.topic is Topic.PLAN and self.read(item).details.content:  # the client repeats it on approval
            self._adopt_plan(item)
        elif item.topic is Topic.PLAN and self.proposal:
            self._adopt_plan(self.proposal)
        if item.tool.handle and item.kind is not Kind.TOOL_USE:
            self._job_news(item)
        if item.typed:
            self._words(item, self.read(item))
        self.has_history |= item.kind in (Kind.ASSISTANT, Kind.TOOL_USE, Kind.SUMMARY)

    def finish(self) -> Evidence:
        if self.test:
            self.evidence.test = self._test_run(*self.test)
        return self.evidence

    def _summary(self, item: Item) -> None:
        text = sendable(self.read(item).text)
        if item.topic is Topic.CHECKPOINT:
            self.reviewed_tail = take_in(text.partition("\n\n")[2], item.id, self.evidence, self.drafted)
        elif text.strip():
            self.evidence.summary = Excerpt(self.mask(self.read(item).content), item.id)
            self.evidence.history_before_summary = self.has_history

    def _words(self, item: Item, body: Body) -> None:
        evidence, words = self.evidence, sendable(body.words)
        if not words.strip():
            return
        mark = fingerprint(body.words) if self.reviewed_tail else ""
        if is_reviewed := mark in self.reviewed_tail:
            # The checkpoint before this message holds it too, and lists those of its rules that were kept.
            self.reviewed_tail.remove(mark)
            evidence.prompts = {text: one for text, one in evidence.prompts.items() if not is_copy(text, words)}
            evidence.requests = [text for text in evidence.requests if text == words or not is_copy(text, words)]
        evidence.add_prompt(Excerpt(words, item.id, _occasion(item)))
        if is_reviewed:
            return
        if item.kind is Kind.TOOL_RESULT and not item.failed:
            words = "\n\n".join(map("".join, _ANSWER.findall(words))) or words
        self._prose(words.replace(sendable(body.pasted), "\n\n") if body.pasted else words, item.id)

    def _prose(self, text: str, source: str) -> None:
        text = worth_reading(text)
        self.evidence.unreviewed.append(Excerpt(text, source))
        for rule in rules_in(text):
            self.evidence.rules[rule] = Excerpt(rule, source)

    def _result(self, call: Item, result: Item) -> None:
        evidence, tool, outcome = self.evidence, call.tool, result.tool.outcome
        if result.tool.never_ran:
            return
        if outcome is CallOutcome.RUNNING and result.tool.handle:
            evidence.running.setdefault(result.tool.handle, self._job(call, result.tool.handle))
            self.job_calls.setdefault(result.tool.handle, call)
        if tool.runs_tests:
            self.test, evidence.edited_since_test = (call, result), False
        if tool.commits:
            self._commits(call, result)
        if result.failed:
            return
        if tool.changes_files:
            evidence.changed |= {flat(evidence.relative(path), 1000): call.id for path in tool.paths}
            evidence.edited_since_test = True
        elif tool.role is Role.PLAN:
            self._approved_plan(call, result)
        elif tool.role is Role.TODO:
            self._todos(call, result)

    def _job(self, call: Item, handle: str) -> str:
        kind = "subagent" if call.tool.role is Role.SUBAGENT else "job"
        given = self.read(call).details
        what = entries.command(self.mask(given.purpose or given.content), 200)
        return f"{entries.RUNNING} when last seen: {kind} {code(flat(handle))}: {what}"

    def _job_news(self, item: Item) -> None:
        if item.tool.outcome is CallOutcome.RUNNING or item.tool.role is Role.TODO:
            return
        self.evidence.running.pop(item.tool.handle, None)
        call = self.job_calls.pop(item.tool.handle, None)
        if call and call.tool.commits and item.kind is not Kind.TOOL_RESULT:  # a poll's result is taken in already
            self._commits(call, item)
        if call and self.test and self.test[0] is call:
            self.test = call, item

    def _test_run(self, call: Item, result: Item) -> Excerpt:
        """The end of the output holds the runner's verdict, if it gave one. Code adds only the runner's own exit."""
        given = self.read(call).details
        command = self.mask(given.short_target).strip()
        is_alone = not _OTHER_PROGRAM.search(command)
        has_ended = result.tool.outcome in (CallOutcome.OK, CallOutcome.FAILED)
        ending = "" if has_ended and not is_alone else entries.ending(result)
        entry = f"{entries.TEST_RUN}{ending}: {entries.command(self.mask(given.target), 400)}"
        if output := self._output(result):
            end = "\n".join(output.split("\n")[-_TEST_LINES:])[-_TEST_CHARACTERS:]
            entry = entries.quotation(f"{entry}, whose output ends", "output", sendable(end))
        return Excerpt(entry, result.id, flat(command, 200) if is_alone and result.failed else "")

    def _output(self, result: Item) -> str:
        return "" if result.cleared else self.mask(without_colours(self.read(result).content)).strip()

    def _commits(self, call: Item, result: Item) -> None:
        """A commit that git reported stands even if a later step of the command failed."""
        made = _COMMIT_LINE.findall(self._output(result))
        if not made and result.tool.outcome is CallOutcome.OK:
            command = self.mask(self.read(call).details.short_target)
            subjects = list(map("".join, _COMMIT_MESSAGE.findall(command))) or [entries.command(command, 200)]
            made = [f"command, with no hash at hand: {subject}" for subject in subjects]
        self.evidence.commits += [entries.COMMIT + flat(line) for line in made]

    def _adopt_plan(self, item: Item) -> None:
        self.evidence.plan, self.proposal = Excerpt(self.mask(self.read(item).content), item.id), None

    def _approved_plan(self, call: Item, result: Item) -> None:
        """The person may edit a plan before they approve it. What they add is their words."""
        proposed, approved = self.read(call).details.content, self.read(result).details.content
        if approved or proposed:
            self._adopt_plan(result if approved else call)
        known = set(map(str.strip, proposed.split("\n")))
        added = sendable("\n".join(line for line in approved.split("\n") if line.strip() not in known | {""}))
        # A plan stays in the context, and so is met again after a checkpoint that has dealt with its rules.
        if proposed and added and added not in self.evidence.prompts:
            self.evidence.add_prompt(Excerpt(added, result.id, "added to the plan"))
            self._prose(added, result.id)

    def _todos(self, call: Item, result: Item) -> None:
        given, todos = self.read(call).details, self.evidence.todos
        if given.replaces_todos:
            todos.clear()
        for todo in given.todos:
            text = flat(self.mask(todo.text), 400)
            key = todo.key or result.tool.handle or text
            known = todos.get(key) or OpenTodo("", TodoStatus.PENDING, call.id)
            todos[key] = OpenTodo(text or known.text, todo.status or known.status, known.source)
            if todo.status is TodoStatus.CLOSED or not todos[key].text:
                del todos[key]


def _occasion(item: Item) -> str:
    """Returns when the person typed something that is no request."""
    if item.topic is Topic.FOCUS:
        return "about a compaction"
    if item.kind is not Kind.TOOL_RESULT:
        return ""
    return f"rejecting a call of {flat(item.tool.name)}" if item.failed else "answering the agent's questions"
