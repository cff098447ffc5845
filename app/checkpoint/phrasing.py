"""How evidence is written as checkpoint entries. `evidence` reads the same forms back."""

import re

from . import document as doc
from .evidence import Change, CommandRun, Evidence, Job, Todo
from .openings import CHANGED, FAILED, RUNNING, TEST_RUN, TODO


def code(text: str) -> str:
    """An inline code span that its content cannot close."""
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def changed_entry(path: str, change: Change) -> str:
    edits = change.edits - change.written
    notes = ["written whole"] * change.written + [f"{edits} edit{'s' * (edits > 1)}"] * (edits > 0)
    names = f": {', '.join(change.names)}" if change.names else ""
    return f"{CHANGED}`{path}` ({', '.join(notes) or 'before the last checkpoint'}){names}"


def todo_entry(key: str, todo: Todo) -> str:
    number = f" #{key}" if key != todo.text else ""
    return f"{TODO}{number}{' (in progress)' * (todo.status == 'in_progress')}: {todo.text}"


def run_entry(run: CommandRun, evidence: Evidence) -> str:
    if run in evidence.tests[-1:]:
        stale = ", files edited since" if run.edits_before < evidence.edits else ""
        opening = f"{TEST_RUN} {'FAILED' if run.failed else 'passed'}{stale}: "
    else:
        opening = FAILED
    return opening + code(run.command) + (f"\n{doc.fenced('output', run.output)}" if run.output else "")


def job_entry(job: Job) -> str:
    return f"{RUNNING} {'subagent' if job.is_agent else 'job'} {code(job.handle)}: {code(job.what)}"


def rule_entry(rule: str) -> str:
    return f"- {rule}"


def rule_in(entry: str) -> str:
    return entry.removeprefix("- ")


def record_sections(evidence: Evidence) -> doc.Sections:
    """What every checkpoint lists, whoever writes the rest."""
    runs = dict.fromkeys([*evidence.tests[-1:], *evidence.open_errors()])
    return {
        doc.CODE: [changed_entry(path, change) for path, change in sorted(evidence.changed.items())],
        doc.TOOLS: [run_entry(run, evidence) for run in runs] + list(map(job_entry, evidence.running.values())),
        doc.NEXT: [todo_entry(key, todo) for key, todo in evidence.open_todos().items()],
    }
