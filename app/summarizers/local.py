"""A checkpoint written by code alone: no model, no key, no network."""

import re

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint import openings
from ctxvet.checkpoint.evidence import AgentMessage, Evidence
from ctxvet.checkpoint.phrasing import code, record_sections
from ctxvet.checkpoint.rules import opens_with_cue, sentences
from ctxvet.checkpoint.words import ArchiveText
from ctxvet.session.items import ReadBody
from ctxvet.text import one_line, printable

from .digest import DECISION, FINDING, GUESS, closing_question, digest, from_its_summary, statements
from .summarizer import Material

_REPLIES_READ = 150
_FULL_REPLY, _SHORT_PROMPT, _STARTED_NOTE = 240, 60, 700  # characters
_RECENT_REPORTS = 4  # these get twice the room
_NATIVE_START = re.compile(r"^\W{0,4}1\.\W{1,4}Primary Request", re.MULTILINE)
# What code gathers again where it has the history: files, messages, and where the work stood.
_NATIVE_REGATHERED = re.compile(
    r"^\W{0,4}(?:3\.\W{1,4}Files and.*?(?=^\W{0,4}4\.\W{1,4}Errors|\Z)|6\.\W{1,4}All user.*)",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)
_REPORTED = " agent reported:"
_OF_THE_MOMENT = (openings.FAILING, openings.CONTINUE, openings.STEPS)


def local_sections(material: Material, template: str) -> doc.Sections:
    """Every section but the person's own words, which `with_words` adds."""
    evidence, title = material.evidence, material.title
    writer, record = _Writer(evidence, material.read, material.archive), record_sections(evidence)
    fresh = {
        doc.GOAL: writer.goal(title),
        doc.FACTS: writer.facts(),
        doc.DECISIONS: writer.decisions(),
        doc.CODE: writer.code_state(),
        doc.TOOLS: writer.steps(),
        doc.ISSUES: writer.open_issues(),
        doc.NEXT: [] if record[doc.NEXT] else [writer.next_step()],
    }
    sections: doc.Sections = {heading: [] for heading in ("", *doc.TEMPLATES[template])}
    for heading, entries in evidence.checkpoint.items():
        if heading not in doc.CARRIED:
            sections.setdefault(doc.heading_in(template, heading), []).extend(
                _aged(entry, heading, evidence) for entry in entries if not entry.startswith(_OF_THE_MOMENT)
            )
    for heading, entries in fresh.items():
        name = doc.heading_in(template, heading)
        sections[name] = record.get(heading, []) + _newest(sections[name] + entries)
    if template == "nine-section":
        sections["Optional Next Step"] = [f"{openings.CONTINUE}with the first pending task."]
    return sections


def _aged(entry: str, heading: str, evidence: Evidence) -> str:
    """Edits put earlier facts in doubt, and the steps that a model once proposed."""
    proposed = doc.heading_in("checkpoint", heading) == doc.NEXT and not entry.startswith(openings.STALE)
    if evidence.edits and (proposed or entry.startswith(openings.CURRENT)):
        return openings.STALE + entry.removeprefix(openings.CURRENT).removeprefix("- ")
    return entry


def _newest(entries: list[str]) -> list[str]:
    room, kept = dict(openings.MOST), {}
    for entry in reversed(entries):
        opening = next((opening for opening in room if entry.startswith(opening)), None)
        # A reply in the last checkpoint's tail is met again, without the request that it answered.
        same = entry.removeprefix(openings.CURRENT).removeprefix(openings.STALE).split(_REPORTED, 1)[-1]
        if same not in kept and (opening is None or room[opening]):
            kept[same] = entry
            if opening:
                room[opening] -= 1
    return list(reversed(kept.values()))


def _listed(opening: str, lines: list[str]) -> str:
    return f"{opening} {lines[0]}" if len(lines) == 1 else "\n  - ".join([opening, *lines])


class _Writer:
    def __init__(self, evidence: Evidence, read: ReadBody, archive: ArchiveText) -> None:
        self.evidence, self.read, self.archive = evidence, read, archive
        self.replies = [(said, read(said.item).text) for said in evidence.said[-_REPLIES_READ:]]
        recent = self.replies[-8:]
        full = [reply for reply in recent if len(reply[1].encode()) > _FULL_REPLY or reply[0].ends_turn]
        self.latest = (full or recent)[-1] if recent else None

    def goal(self, title: str) -> list[str]:
        prompts = [prompt.text for prompt in self.evidence.prompts.values() if not prompt.detail]
        requests = [gist for text in prompts if (gist := self._gist(text))]
        named = title and not any(one_line(text).startswith(title[:30].rstrip("…")) for text in prompts)
        entries = [openings.TASK + one_line(title)] if named else []
        entries += [openings.FIRST + request for request in requests[:1]]
        if later := requests[1:]:
            # "yes, go on" says nothing without the request before it.
            before = [text for text in later[:-1] if len(text) > _SHORT_PROMPT // 2][-1:]
            context = before if len(later[-1]) < _SHORT_PROMPT else []
            entries.append("\n  - Before that: ".join([openings.LATEST + later[-1], *context]))
        return entries

    def _gist(self, prompt: str) -> str:
        """Its opening, less the rules, which have their own section."""
        parts = [
            "…" if (bare := part.lstrip("-*• ")) in self.evidence.rules and opens_with_cue(bare) else part
            for part in sentences(prompt[:1500])
        ]
        return one_line(re.sub(r"(?:… )+", "… ", " ".join(parts)).strip("… "), 400)

    def facts(self) -> list[str]:
        evidence, facts, guesses = self.evidence, [], []
        if evidence.native_summary:
            facts.append(self._native(self.read(evidence.native_summary).text))
        for report in evidence.reports[-openings.MOST[openings.REPORT] :]:
            if len(text := self.read(report).text) > _STARTED_NOTE:
                opening = f"{openings.REPORT} ({report.title})"
                facts.append(self._excerpt(opening, text, 900, from_its_summary(text)))
        recent = [said for said, _ in self.replies if said.ends_turn][-_RECENT_REPORTS - 1 :]
        for said, text in (reply for reply in self.replies if reply is not self.latest):
            mark = openings.CURRENT if said.edits_before == evidence.edits else openings.STALE
            if said.ends_turn:
                if lines := digest(text, 1000 if said in recent else 500):
                    facts.append(_listed(mark + self._occasion(said), lines))
                continue
            found = [line for line in statements(text) if FINDING.search(line) and len(line.encode()) > 45]
            guesses += [openings.GUESS + line for line in found if GUESS.search(line)]
            if sure := [line for line in found if not GUESS.search(line)]:
                facts.append(_listed(f"{mark}The agent found:", sure[:3]))
        return facts + guesses

    def _occasion(self, said: AgentMessage) -> str:
        request = self._gist(said.prompt)
        return f"On “{one_line(request, 80)}”, the{_REPORTED}" if request else f"The{_REPORTED}"

    def decisions(self) -> list[str]:
        entries = []
        for said, text in self.replies:
            entries += [openings.CHOSE + line for line in statements(text) if DECISION.search(line)]
            brief = 0 < len(said.answer) < _SHORT_PROMPT and not said.answer.endswith(("?", "？"))
            if brief and (question := closing_question(text)):
                entries.append(f"{openings.ASKED}{question}\n  - The next message: {one_line(said.answer)}")
        if self.evidence.plan and (plan := self.read(self.evidence.plan).details.content):
            entries.append(self._excerpt(openings.PLAN, str(plan), 6000))
        return entries

    def _excerpt(self, opening: str, text: str, limit: int, best: str = "") -> str:
        """All of `text` if it fits. Else the start of its `best` part, and where the whole is."""
        if len(text) > limit:
            opening, text = f"{opening}, whole at {self.archive(text)}", best or text
        if len(text) > limit:
            text = (text[:limit].rpartition("\n")[0] or text[:limit]) + "\n…"
        return f"{opening}:\n{doc.fenced('agent', printable(text.strip()))}"

    def _native(self, summary: str) -> str:
        """Where the history before it is gone, the summary is all there is, so more of it stays."""
        body = summary[max((found.start() for found in _NATIVE_START.finditer(summary)), default=0) :]
        opening = f"{openings.NATIVE} (written by a model, not checked)"
        if self.evidence.history_before_summary:
            return self._excerpt(opening, summary, 4000, _NATIVE_REGATHERED.sub("", body))
        return self._excerpt(opening, summary, 14_000, body)

    def code_state(self) -> list[str]:
        evidence = self.evidence
        entries = [openings.COMMIT + one_line(commit) for commit in evidence.commits]
        if viewed := [path for path in evidence.viewed if path not in evidence.changed][-15:]:
            entries.append(openings.READ + ", ".join(map(code, viewed)))
        for path, change in list(evidence.changed.items())[-openings.MOST[openings.EDIT] :]:
            edits = self.read(change.call).details.edits if change.call else ()
            new = edits[-1].new if edits else ""
            if new.strip():
                whole = new.strip("\n")
                shown = "\n".join(whole.split("\n")[:12])[:700]
                block = doc.fenced("output", printable(shown + "\n…" * (shown != whole)))
                entries.append(f"{openings.EDIT}{code(path)} now has:\n{block}")
        return entries

    def steps(self) -> list[str]:
        """Where a turn was cut short, what the agent was doing."""
        lines = []
        for item in self.evidence.steps[-10:]:
            if item.tool_use_id:
                what = code(one_line(self.evidence.relative(item.title), 120)) if item.title else ""
                lines.append(f"{one_line(item.label)} {what}".strip() + " (failed)" * item.failed)
            elif not (self.latest and item is self.latest[0].item):
                lines.append(f"Said: {one_line(self.read(item).text)}")
        return [_listed(f"{openings.STEPS}:", list(dict.fromkeys(lines)))] if lines else []

    def open_issues(self) -> list[str]:
        failing = any(run.failed for run in self.evidence.tests[-1:])
        entries = [f"{openings.FAILING}: see the last test run."] if failing else []
        return entries + ([self._excerpt(openings.LAST_REPLY, self.latest[1], 3000)] if self.latest else [])

    def next_step(self) -> str:
        if self.evidence.steps:
            return f"{openings.CONTINUE}the latest request from the agent's last steps. No to-do is open."
        if self.evidence.said and not self.evidence.said[-1].answer:
            return f"{openings.CONTINUE}with the user's next message. The agent had replied to the latest one."
        return f"{openings.CONTINUE}with the latest request. No to-do is open."
