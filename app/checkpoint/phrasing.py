"""How the state of the work is written as checkpoint entries. `readback` reads the same forms."""

import re

from ctxvet.session.tools import TodoStatus
from ctxvet.text import one_line

from . import document as doc
from . import openings
from .findings import Change, CommandRun, Evidence, Job, Todo, Verdict

VERDICTS = {Verdict.PASSED: " passed", Verdict.FAILED: " FAILED", Verdict.UNKNOWN: ", outcome not shown"}
EDITED_SINCE = ", files edited since"
_WORKING_COMMANDS, _SHELL_CHANGES = 5, 20


def code(text: str) -> str:
    """An inline code span that its content cannot close."""
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def listed(opening: str, lines: list[str]) -> str:
    return f"{opening} {lines[0]}" if len(lines) == 1 else "\n  - ".join([opening, *lines])


def changed_entry(path: str, change: Change) -> str:
    notes = ["written whole"] if change.written else []
    if edits := change.edits - change.written:
        notes.append(f"{edits} edit{'s' * (edits > 1)}")
    names = f": {', '.join(change.names)}" if change.names else ""
    return f"{openings.CHANGED}`{path}` ({', '.join(notes) or 'before the last checkpoint'}){names}"


def todo_entry(key: str, todo: Todo) -> str:
    number = f" #{key}" if key != todo.text else ""
    status = " (in progress)" if todo.status is TodoStatus.IN_PROGRESS else ""
    return f"{openings.TODO}{number}{status}: {todo.text}"


def run_entry(run: CommandRun, evidence: Evidence) -> str:
    opening = openings.FAILED
    if run in evidence.tests[-1:]:
        since = EDITED_SINCE if run.edits_before < evidence.edits else ""
        opening = f"{openings.TEST_RUN}{VERDICTS[run.verdict]}{since}: "
    return opening + code(run.command) + (f"\n{doc.fenced('output', run.output)}" if run.output else "")


def job_entry(job: Job) -> str:
    return f"{openings.RUNNING} {'subagent' if job.is_agent else 'job'} {code(job.handle)}: {code(job.what)}"


def rule_entry(rule: str, revoked_by: str = "") -> str:
    return f"- {rule}" + (openings.REVOKED + one_line(revoked_by, 300) if revoked_by else "")


def rule_in(entry: str) -> str:
    return entry.removeprefix("- ").partition(openings.REVOKED)[0]


def record_sections(evidence: Evidence) -> doc.Sections:
    """What every checkpoint lists, whoever writes the rest."""
    return {
        doc.CODE: _code_state(evidence),
        doc.TOOLS: _tool_state(evidence),
        doc.NEXT: [todo_entry(key, todo) for key, todo in evidence.open_todos().items()],
    }


def _code_state(evidence: Evidence) -> list[str]:
    entries = [openings.BRANCH + code(one_line(evidence.branch))] if evidence.branch else []
    entries += [changed_entry(path, change) for path, change in sorted(evidence.changed.items())]
    if moved := list(dict.fromkeys(evidence.moved))[-_SHELL_CHANGES:]:
        entries.append(listed(openings.MOVED, list(map(code, moved))))
    return entries + [openings.COMMIT + commit for commit in evidence.commits]


def _tool_state(evidence: Evidence) -> list[str]:
    runs = dict.fromkeys([*evidence.tests[-1:], *evidence.open_errors()])
    entries = [*map(job_entry, evidence.running.values()), *(run_entry(run, evidence) for run in runs)]
    newest_first = [command for command in reversed(evidence.working) if command not in evidence.failures]
    usual = sorted(newest_first, key=lambda command: evidence.working[command] == 1)[:_WORKING_COMMANDS]
    return entries + ([listed(openings.WORKS, list(map(code, usual)))] if usual else [])
