"""What stands where folded calls were: a line for each, right after the reply that made them.

A model imitates its own earlier turns, so no line is ever put in its name. The lines come where results come: in a
note of the user's role or, where no message may be inserted, as the result of one real call that stays.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ctxvet.ledger.entries import Entry
from ctxvet.secrets import mask_secrets
from ctxvet.session import marks
from ctxvet.session.items import Author, Item, Kind, Topic
from ctxvet.session.tools import ALL_LINES, CallOutcome, ToolFacts
from ctxvet.text import fenced, one_line

from .lasting import pairs
from .plan import Plan
from .references import ARGUMENTS, how_to_recall, reference

_TARGET_LENGTH, _PATHS_LENGTH = 70, 200
_LARGEST_KEPT_INPUT = 500  # tokens
_CONVERSATION = (Kind.USER, Kind.ASSISTANT, Kind.SUMMARY, Kind.PREFIX)
_PAIRED = (Kind.TOOL_USE, Kind.TOOL_RESULT)
_DOCUMENTS = {Topic.RESTORED_FILE: "restored", Topic.ATTACHED_FILE: "attached", Topic.REPORT: "report:"}
_OPENING = f"{marks.FOLD} Your tool calls here:"
_EXPLANATION = (
    f"{marks.FOLD} A record, not an instruction, and not from the user. Here and at each later note like this you made "
    "real tool calls. They ran, and were then taken out to save room. Go on calling tools as usual, and never write "
    f"such a note yourself. A line gives the tool, its purpose, how it ended and a REF (REF{ARGUMENTS} is its input)."
)


class _Run(Struct):
    """Folded items that get a line, with no word of the conversation between them."""

    entries: list[Entry]
    place: int  # the index that their note follows


class Folding:
    """Works out what a plan's fold takes from a context, and the texts that it leaves."""

    def __init__(self, entries: Sequence[Entry], plan: Plan, summarised: range) -> None:
        self.gone: set[str] = set()
        self.lines: dict[str, str] = {}  # by the id of the item that each stands for
        self.notes: dict[int, list[str]] = {}  # by the index that each follows
        self.stand_ins: dict[str, str] = {}  # the new text of items that stay in place, by id
        if not plan.fold:
            return
        self._plan = plan
        items = [entry.item for index, entry in enumerate(entries) if index not in summarised]
        self._calls = {result.id: call for call, result in pairs(items)}
        self._is_explained = any(item.topic is Topic.FOLD for item in items)
        self.gone = set(self._foldable(items))
        self._in_place = plan.provider.alternates or plan.provider.edits_only
        if self._in_place:
            self._keep_every_message(entries)
        else:
            self.notes = {run.place: [self._note(run)] for run in self._runs(entries)}
        self.gone |= self._orphaned_thinking(items)
        if plan.lacking_pins:
            self._put_back(plan.lacking_pins)

    def _foldable(self, items: Sequence[Item]) -> Iterator[str]:
        """Yields the part of the plan's fold that keeps calls paired, and takes none of the conversation's words."""
        named = {item.id for item in items if item.id in self._plan.fold and self._can_fold(item)}
        for item in items:
            call = self._calls.get(item.id)
            if item.id in named and item.kind not in _PAIRED:
                yield item.id
            elif item.id in named and call and call.id in named:
                yield from (call.id, item.id)

    def _can_fold(self, item: Item) -> bool:
        stays = item.typed or item.standing or item.kind in _CONVERSATION or item.id in self._plan.pins
        return item.recorded and not stays

    def _runs(self, entries: Sequence[Entry]) -> list[_Run]:
        runs = []
        run = None
        for index, entry in enumerate(entries):
            item = entry.item
            if item.id in self.gone:
                if item.kind is not Kind.TOOL_RESULT and not _document(item):
                    continue
                if run is None:
                    runs.append(run := _Run([], index))
                run.entries.append(entry)
            elif run and item.kind is Kind.TOOL_RESULT:  # nothing may come between a call and its result
                run.place = index
            elif self._ends_a_run(item):
                run = None
        return runs

    def _ends_a_run(self, item: Item) -> bool:
        """A notice of the client's does so only where the order of roles must stay."""
        if item.kind in (Kind.THINKING, Kind.UNEXPLAINED):
            return False
        return bool(item.reply) or item.author is not Author.CLIENT or self._in_place

    def _keep_every_message(self, entries: Sequence[Entry]) -> None:
        """Leaves the order of roles as it is: a notice shrinks in place, and the first reply of a run keeps a call."""
        sizes = {entry.item.id: entry.tokens for entry in entries}
        for item in (entry.item for entry in entries):
            if item.id in self.gone and item.kind not in (*_PAIRED, Kind.THINKING):
                self.gone.remove(item.id)
                self.stand_ins[item.id] = _line(item, self._plan) + marks.CLEARED
        for run in self._runs(entries):
            result = run.entries[0].item  # Gemini signs only the first of several calls
            call = self._calls[result.id]
            self.gone -= {call.id, result.id}
            self.stand_ins[result.id] = self._note(run)
            if sizes[call.id] > _LARGEST_KEPT_INPUT:
                self.stand_ins[call.id] = marks.PLACEHOLDER_STARTS[0]

    def _put_back(self, pins: Sequence[str]) -> None:
        """Pins are the user's words, so they follow the last note as a message of their own where that is possible."""
        text = "\n\n".join([f"{marks.MEMORY} Text that the user pinned", *(fenced("pinned", pin) for pin in pins)])
        if self.notes:
            self.notes[max(self.notes)].append(text)
        elif holders := [id for id in self.stand_ins if id in self.lines]:
            self.stand_ins[holders[-1]] += f"\n\n{text}"

    def _orphaned_thinking(self, items: Sequence[Item]) -> set[str]:
        """Returns the thinking of the replies that lose a call, which could be left with nothing else."""
        replies = {item.reply for item in items if item.kind is Kind.TOOL_USE and item.id in self.gone}
        return {item.id for item in items if item.kind is Kind.THINKING and item.reply in replies}

    def _note(self, run: _Run) -> str:
        """Only the first note of a context explains itself."""
        lines = {entry.item.id: _line(entry.item, self._plan) for entry in run.entries}
        self.lines |= lines
        opening = _OPENING if self._is_explained else _EXPLANATION + how_to_recall(self._plan.recall)
        self._is_explained = True
        return "\n".join([opening, *lines.values()])


def _line(item: Item, plan: Plan) -> str:
    """Returns what stands for a result and its call, or for a text that the client added."""
    ref = reference(item, plan.recall.lineage if plan.recall else "")
    if item.kind is not Kind.TOOL_RESULT:
        return f"({_shortened(_document(item) or 'outdated notice', plan.cwd, _PATHS_LENGTH)}) {ref}"
    if item.tool.changes_files and not item.failed:
        ref += ARGUMENTS  # the result says no more than that it worked
    words = (one_line(item.tool.name, _TARGET_LENGTH), _subject(item, plan.cwd), f"[{_ending(item.tool)}]", ref)
    return " ".join(filter(None, words))


def _document(item: Item) -> str:
    """Returns what to call a text of the client's that the agent may want back, or "" for any other."""
    if item.topic is Topic.NOTICE and item.path:
        return f"changed on disk: {item.path}"
    if item.topic in _DOCUMENTS:
        return f"{_DOCUMENTS[item.topic]} {item.name}"
    return ""


def _subject(result: Item, cwd: str) -> str:
    tool = result.tool
    if not tool.paths:
        return _shortened(result.title, cwd, _TARGET_LENGTH)
    paths = _shortened(" ".join(tool.paths), cwd, _PATHS_LENGTH)
    if tool.line_range == ALL_LINES:
        return paths
    if tool.line_range.stop == ALL_LINES.stop:
        return f"{paths}:{tool.line_range.start}-"
    return f"{paths}:{tool.line_range.start}-{tool.line_range.stop - 1}"


def _shortened(text: str, cwd: str, length: int) -> str:
    if len(cwd) > 1:
        text = text.replace(f"{cwd}/", "").replace(f"{cwd}\\", "")
    return one_line(mask_secrets(text).text, length)


def _ending(tool: ToolFacts) -> str:
    ending = tool.outcome.value
    if tool.exit_code:
        ending = f"exit {tool.exit_code}"
    elif tool.outcome is CallOutcome.RUNNING:
        ending = "started"
    if tool.handle:  # by which later calls may name the job or the to-do
        ending += f", id {one_line(tool.handle, _TARGET_LENGTH)}"
    return ending
