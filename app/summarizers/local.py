"""A checkpoint written by code alone: no model, no key, no network."""

import re

from ..compaction import document as doc
from ..compaction.evidence import Evidence, Said, arguments
from ..compaction.phrasing import changed_entry, code, run_entry, todo_entry
from ..compaction.rules import sentences
from ..compaction.words import ArchiveText
from ..session.items import ReadBody
from ..text import one_line, printable

_FINDING = re.compile(
    r"\b(?:root cause|the (?:real |actual )?(?:problem|issue|bug|cause|fix|reason) (?:is|was)|turns out|because"
    r"|confirm(?:s|ed)|that explains|I found|found (?:it|the)|caused by)\b|原因|根因|问题(?:在|是|出)|因为",
    re.IGNORECASE,
)
_DECISION = re.compile(
    r"\b(?:instead of|rather than|decided|I chose|going with|I['’]ll (?:keep|use|leave|go with))\b|决定|改用|而不是",
    re.IGNORECASE,
)
_GUESS = re.compile(
    r"\b(?:might|maybe|probably|likely|perhaps|I suspect|seems?|could be)\b|可能|也许|大概", re.I
)
_ANNOUNCEMENT = re.compile(r"(?:Now,? )?(?:let me|I['’]ll (?:check|look|read|run))\b", re.IGNORECASE)

_TASK, _FIRST, _LATEST = "- Task: ", "- First request: ", "- Latest request: "
_LAST_REPLY, _PLAN, _READ, _DIFF = (
    "- The agent's latest reply",
    "- The approved plan",
    "- Read: ",
    "- Last edit, ",
)
_CURRENT, _STALE, _UNSURE, _CHOSE = "- [current] ", "- [stale] ", "- [guess] ", "- The agent chose: "
_COMMIT, _REPORT, _NATIVE = "- Commit ", "- Subagent report", "- The client's earlier summary"
_FAILING, _CONTINUE = "- Tests are failing", "- Continue"
# How many entries with each opening are kept, the newest first. Any other entry is a person's, and stays.
_KEPT = {
    **dict.fromkeys((_TASK, _FIRST, _LATEST, _LAST_REPLY, _PLAN, _READ, _NATIVE), 1),
    _CURRENT: 14,
    _STALE: 10,
    _UNSURE: 3,
    _CHOSE: 8,
    _COMMIT: 12,
    _REPORT: 3,
    _DIFF: 3,
}
_REPLIES_READ = 150
_NINE_SECTIONS = dict(
    zip(
        (doc.GOAL, doc.DECISIONS, doc.CODE, doc.TOOLS, doc.FACTS, doc.MESSAGES, doc.NEXT, doc.ISSUES),
        doc.TEMPLATES["nine-section"],
        strict=False,
    )
)


def local_sections(
    evidence: Evidence, title: str, read: ReadBody, archive: ArchiveText, template: str
) -> doc.Sections:
    """Every section but the person's own words, which `with_words` adds."""
    writer = _Writer(evidence, read, archive)
    facts, decisions = writer.conclusions()
    fresh = {
        doc.GOAL: writer.goal(title),
        doc.FACTS: facts,
        doc.DECISIONS: decisions,
        doc.CODE: writer.code_state(),
        doc.TOOLS: [
            run_entry(run, evidence) for run in (*evidence.tests[-1:], *list(evidence.failures.values())[-3:])
        ],
        doc.ISSUES: writer.open_issues(),
        doc.NEXT: writer.next_steps(),
    }
    if template == "nine-section":
        fresh = {_NINE_SECTIONS[heading]: entries for heading, entries in fresh.items()}
        fresh["Optional Next Step"] = fresh["Pending Tasks"][:1] and [
            f"{_CONTINUE} with the first pending task."
        ]
    sections: doc.Sections = {heading: [] for heading in doc.TEMPLATES[template]}
    for heading, entries in evidence.checkpoint.items():
        if heading not in (doc.CONSTRAINTS, doc.MESSAGES, doc.PINNED) and entries:
            sections[heading] = [
                _aged(entry, evidence) for entry in entries if not entry.startswith((_FAILING, _CONTINUE))
            ]
    for heading, entries in fresh.items():
        sections[heading] = _newest(sections[heading] + entries)
    return {"": sections.pop("", [])} | sections


def _aged(entry: str, evidence: Evidence) -> str:
    return entry.replace(_CURRENT, _STALE, 1) if evidence.edits and entry.startswith(_CURRENT) else entry


def _newest(entries: list[str]) -> list[str]:
    room, kept = dict(_KEPT), {}
    for entry in reversed(entries):
        opening = next((opening for opening in room if entry.startswith(opening)), None)
        same = entry.removeprefix(_CURRENT).removeprefix(_STALE)
        if same not in kept and (opening is None or room[opening]):
            kept[same] = entry
            if opening:
                room[opening] -= 1
    return list(reversed(kept.values()))


class _Writer:
    def __init__(self, evidence: Evidence, read: ReadBody, archive: ArchiveText) -> None:
        self.evidence, self.read, self.archive = evidence, read, archive

    def goal(self, title: str) -> list[str]:
        requests = [
            gist
            for prompt in self.evidence.prompts.values()
            if not prompt.detail and (gist := self._gist(prompt.text))
        ]
        named = title and not any(
            text.startswith(title[:30].rstrip("…")) for text in map(one_line, self.evidence.prompts)
        )
        entries = [_TASK + title] if named else []
        entries += [_FIRST + request for request in requests[:1]]
        # "yes, go on" says nothing without the request before it.
        recent = requests[1:][-1:] if requests and len(requests[-1]) > 40 else requests[1:][-2:]
        return entries + ([_LATEST + " → then: ".join(recent)] if recent else [])

    def _gist(self, prompt: str) -> str:
        """Its opening, less the rules, which have their own section."""
        parts = (part for part in sentences(prompt[:1500]) if part.lstrip("-*• ") not in self.evidence.rules)
        return one_line(" ".join(parts), 300)

    def conclusions(self) -> tuple[list[str], list[str]]:
        evidence = self.evidence
        facts, guesses, decisions = [], [], []
        for said in evidence.said[-_REPLIES_READ:]:
            if said is self._last_reply():
                continue
            text = self.read(said.item).text
            mark = _CURRENT if said.edits_before == evidence.edits else _STALE
            prose = re.sub(r"```.*?```", " ", text[:6000], flags=re.DOTALL)
            lines = [line for line in sentences(prose) if len(line) > 25 and not _ANNOUNCEMENT.match(line)]
            if said.ends_turn and len(text) > 120:
                facts.append(f"{mark}The agent reported: {one_line(prose, 450)}")
                continue
            for line in (one_line(line.lstrip("-*# "), 300) for line in lines if not line.endswith(":")):
                if _DECISION.search(line):
                    decisions.append(_CHOSE + line)
                elif _FINDING.search(line) and _GUESS.search(line):
                    guesses.append(_UNSURE + line)
                elif _FINDING.search(line):
                    facts.append(f"{mark}The agent found: {line}")
        for report in evidence.reports[-_KEPT[_REPORT] :]:
            if len(text := self.read(report).text) > 700:  # less is only a note that it was started
                facts.append(self._excerpt(f"{_REPORT} ({report.title})", text, 900))
        if evidence.native_summary:
            facts.append(self._native(self.read(evidence.native_summary).text))
        if evidence.plan and (plan := arguments(evidence.plan, self.read).get("plan")):
            decisions.append(self._excerpt(_PLAN, str(plan), 4000))
        return facts + guesses, decisions

    def _last_reply(self) -> Said | None:
        recent = self.evidence.said[-6:]
        return next(
            (said for said in reversed(recent) if said.item.estimate > 60), recent[-1] if recent else None
        )

    def _excerpt(self, opening: str, text: str, limit: int) -> str:
        if len(text) <= limit:
            return f"{opening}:\n{doc.fenced('agent', printable(text.strip()))}"
        shown = printable(text[:limit].rpartition("\n")[0] or text[:limit])
        return f"{opening}, whole at {self.archive(text)}:\n{doc.fenced('agent', shown + chr(10) + '…')}"

    def _native(self, summary: str) -> str:
        """Its account of errors and reasoning is what code cannot gather again."""
        start = max(summary.rfind("Errors and"), 0)
        end = summary.lower().find("all user messages", start)
        excerpt = summary[start : end if end > 0 else None].strip()[:2500]
        opening = f"{_NATIVE} (written by a model, not checked), whole at {self.archive(summary)}"
        return f"{opening}:\n{doc.fenced('agent', printable(excerpt))}"

    def code_state(self) -> list[str]:
        evidence = self.evidence
        entries = [changed_entry(path, change) for path, change in sorted(evidence.changed.items())]
        entries += [_COMMIT + one_line(commit) for commit in evidence.commits]
        if viewed := [path for path in evidence.viewed if path not in evidence.changed][-20:]:
            entries.append(_READ + ", ".join(map(code, viewed)))
        for path, change in list(evidence.changed.items())[-_KEPT[_DIFF] :]:
            if change.call and (
                new := str(arguments(change.call, self.read).get("new_string", "")).strip("\n")
            ):
                lines = new.split("\n")
                shown = "\n".join(lines[:12])[:700] + ("\n…" if len(lines) > 12 else "")
                entries.append(f"{_DIFF}{code(path)} now has:\n{doc.fenced('output', printable(shown))}")
        return entries

    def open_issues(self) -> list[str]:
        failing = any(run.failed for run in self.evidence.tests[-1:])
        entries = [f"{_FAILING}: see the last test run."] if failing else []
        if said := self._last_reply():
            entries.append(self._excerpt(_LAST_REPLY, self.read(said.item).text, 3000))
        return entries

    def next_steps(self) -> list[str]:
        todos = [todo_entry(key, todo) for key, todo in self.evidence.open_todos().items()]
        return todos or [
            f"{_CONTINUE} from the latest request and the agent's latest reply; no to-do is open."
        ]
