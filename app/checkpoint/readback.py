"""Reads an approved checkpoint back into the evidence. It speaks for everything before it."""

import re
from collections.abc import Set

from ctxvet.session.tools import TodoStatus

from . import document as doc
from . import openings
from .authorship import split_by_author, split_record
from .findings import Change, CommandRun, Evidence, Finding, Job, Todo, Verdict
from .phrasing import EDITED_SINCE, VERDICTS, rule_in
from .spoken import WordsReader

_FILE = re.compile(rf"{openings.CHANGED}`(.+?)` \([^)]*\)(?:: (.*))?")
_TODO = re.compile(rf"{openings.TODO}(?: #(\w+))?( \(in progress\))?: (.*)")
_CODE = re.compile(r"(`+) ?(.+?) ?\1(?!`)")


def take_in(checkpoint: str, source: str, words: WordsReader, drafted: Set[str]) -> None:
    evidence = words.evidence
    record, text = split_record(checkpoint)
    evidence.reviewed_tail = list(record.reviewed if record else ())
    for heading, entries in doc.parse(text).items():
        if not entries and heading not in doc.KNOWN:  # a heading of the person's own
            evidence.added.setdefault(heading, [])
        for entry in entries:
            if _take_words(heading, entry, source, words):
                continue
            ours, theirs = split_by_author(entry, record, drafted)
            if theirs:
                evidence.added.setdefault(heading, []).append(theirs)
            if ours and not _take_state(ours, source, evidence):
                evidence.checkpoint.setdefault(heading, []).append(ours)


def _take_words(heading: str, entry: str, source: str, words: WordsReader) -> bool:
    evidence = words.evidence
    if (message := doc.unfenced(entry, "user")) is not None:
        occasion = doc.prose(entry)[2:].rstrip(":") if entry.startswith("- ") else ""
        words.carried(Finding(message, source, occasion))
        return True
    if heading != doc.CONSTRAINTS or not entry.startswith("- "):
        return False
    rule = rule_in(entry)
    evidence.rules[rule] = Finding(rule, source)
    evidence.reviewed_rules.add(rule)
    if later := entry.partition(openings.REVOKED)[2]:
        evidence.revoked[rule] = later
    return True


def _take_state(entry: str, source: str, evidence: Evidence) -> bool:
    """What later work keeps up to date."""
    line = doc.prose(entry)
    codes = [found[2] for found in _CODE.finditer(line)]
    if found := _FILE.fullmatch(line):
        evidence.changed[found[1]] = Change(source, names=tuple(re.findall(r"\w+", (found[2] or "").replace("\\", ""))))
    elif found := _TODO.fullmatch(line):
        status = TodoStatus.IN_PROGRESS if found[2] else TodoStatus.PENDING
        evidence.todos[found[1] or found[3]] = Todo(found[3], status, source)
    elif line.startswith(openings.COMMIT):
        evidence.commits.append(line.removeprefix(openings.COMMIT))
    elif not (codes and _take_commands(entry, codes, source, evidence)):
        # A pin comes back from the store for as long as the person keeps it.
        return doc.unfenced(entry, "pinned") is not None
    return True


def _take_commands(entry: str, codes: list[str], source: str, evidence: Evidence) -> bool:
    opening, output = doc.prose(entry).partition("`")[0], doc.unfenced(entry, "output") or ""
    if opening.startswith(openings.TEST_RUN):
        verdict = next((verdict for verdict, word in VERDICTS.items() if word in opening), Verdict.UNKNOWN)
        edits_before = -1 if EDITED_SINCE in opening else evidence.edits
        evidence.tests.append(CommandRun(codes[0], verdict, output, source, edits_before))
    elif opening.startswith(openings.FAILED):
        evidence.failures[codes[0]] = CommandRun(codes[0], Verdict.FAILED, output, source, evidence.edits)
    elif opening.startswith(openings.RUNNING):
        evidence.running[codes[0]] = Job(codes[0], codes[-1], "subagent" in opening)
    elif opening.startswith(openings.WORKS):
        evidence.working.update(dict.fromkeys(codes, 1))
    elif opening.startswith(openings.MOVED):
        evidence.moved += codes
    elif opening.startswith(openings.BRANCH):
        evidence.branch = codes[0]
    else:
        return False
    return True
