"""A checkpoint written by code alone: no model, no key, no network."""

import re
from collections import Counter

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint import openings
from ctxvet.checkpoint.findings import AgentMessage, Evidence
from ctxvet.checkpoint.phrasing import code, record_sections
from ctxvet.session.items import Item, Kind
from ctxvet.text import one_line, sendable

from . import standing
from .account import REPORTED, Account, names_edited_file
from .passages import digest, report_body
from .summarizer import Material

_FULL_REPLY, _REPLY, _PLAN, _REPORT = 160, 1800, 6000, 900  # characters
_OLD_PLAN, _OLD_REPORT = 900, 350
_PLAN_REACH, _REPORT_REACH = (8, 1000), (3, 30)  # requests and calls after which each is old
_MESSAGES_SINCE = 10  # once the agent has said this much since a native summary, that stands for what came before
_NATIVE, _NATIVE_ALONE = 2600, 14_000
_FILES_READ = 10
_NATIVE_START = re.compile(r"^\W{0,4}1\.\W{1,4}Primary Request", re.MULTILINE)
# What code gathers again where it has the history: files, messages, and where the work stood.
_NATIVE_REGATHERED = re.compile(
    r"^\W{0,4}(?:2\.\W{1,4}Key Technical.*?(?=^\W{0,4}4\.\W{1,4}Errors|\Z)|6\.\W{1,4}All user.*)",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)


def local_sections(material: Material, template: str) -> doc.Sections:
    """Every section but the person's own words and the excerpts, which any draft is given."""
    evidence = material.evidence
    summarised = len(evidence.said) - evidence.said_before_summary > _MESSAGES_SINCE
    fresh, account = account_sections(material, evidence.said_before_summary if summarised else 0)
    if evidence.native_summary:
        fresh[doc.FACTS].insert(0, _native(material, material.read(evidence.native_summary).content))
    carried = {
        heading: [_aged(entry, heading, evidence) for entry in entries if _still_holds(entry, heading, fresh, account)]
        for heading, entries in evidence.checkpoint.items()
        if heading not in doc.CARRIED
    }
    told = doc.joined(doc.in_template(carried, template), doc.in_template(fresh, template))
    newest = {heading: _newest(entries) for heading, entries in told.items()}
    return with_record(newest, evidence, template)


def with_record(sections: doc.Sections, evidence: Evidence, template: str) -> doc.Sections:
    """In the template's order, with the state of the work: the to-dos after the next step, the rest first."""
    record = record_sections(evidence)
    todos = {doc.NEXT: record.pop(doc.NEXT)}
    order: doc.Sections = {heading: [] for heading in ("", *doc.TEMPLATES[template])}
    return doc.joined(order, doc.in_template(record, template), sections, doc.in_template(todos, template))


def account_sections(material: Material, since: int = 0) -> tuple[doc.Sections, Account]:
    """What the history says from the agent's message number `since` on."""
    evidence, read = material.evidence, material.read
    reply = _latest_reply(material, since)
    steps = [item.id for item in evidence.steps if item.kind is Kind.ASSISTANT][-standing.MESSAGES_SHOWN :]
    account = Account(evidence, read, since, {*steps, reply.item.id if reply else ""})
    dead_ends = account.dead_ends() + account.objections()
    decisions = account.decisions()
    sections = {
        doc.GOAL: standing.goal(evidence, material.title, read) + _brief(material),
        doc.FACTS: _reports(material) + account.facts(),
        doc.DECISIONS: _plan(material) + decisions + dead_ends + account.setbacks(),
        doc.CODE: _files_read(evidence),
        doc.ISSUES: _open_issues(material, reply),
        doc.NEXT: standing.next_steps(evidence, read),
    }
    return sections, account


def _brief(material: Material) -> list[str]:
    brief = material.evidence.brief
    return [_quoted(material, openings.BRIEF, brief, _PLAN)] if brief.strip() else []


def _latest_reply(material: Material, since: int) -> AgentMessage | None:
    """The last that ended a turn and said more than a few words."""
    replies = [said for said in material.evidence.said[since:] if said.ends_turn][-3:]
    full = [said for said in replies if len(material.read(said.item).text.encode()) > _FULL_REPLY]
    return next(reversed(full or replies), None)


def _open_issues(material: Material, reply: AgentMessage | None) -> list[str]:
    failing = any(run.failed for run in material.evidence.tests[-1:])
    entries = [f"{openings.FAILING}: see the last test run."] if failing else []
    if reply:
        occasion = f", to “{one_line(reply.prompt, 70)}”" if reply.prompt else ""
        entries.append(_quoted(material, openings.LAST_REPLY + occasion, material.read(reply.item).text, _REPLY))
    return entries


def _reports(material: Material) -> list[str]:
    entries = []
    for report in material.evidence.reports[-openings.MOST[openings.REPORT] :]:
        text = material.read(report).content
        opening = f"{openings.REPORT} ({one_line(report.name or report.title, 80)})"
        if _is_recent(report, material, _REPORT_REACH):
            entries += [_quoted(material, opening, text, _REPORT, report_body(text))] if text.strip() else []
        elif lines := digest(report_body(text), _OLD_REPORT):
            entries.append(f"{opening}, whole at {material.archive(text)}: {' '.join(lines)}")
    return entries


def _plan(material: Material) -> list[str]:
    item = material.evidence.plan
    if not (item and (plan := material.read(item).details.content)):
        return []
    return [_quoted(material, openings.PLAN, plan, _PLAN if _is_recent(item, material, _PLAN_REACH) else _OLD_PLAN)]


def _is_recent(item: Item, material: Material, reach: tuple[int, int]) -> bool:
    """Whether it is within so many of the latest requests and calls."""
    position = next((number for number, other in enumerate(material.items) if other.id == item.id), None)
    later = Counter(other.kind for other in material.items[position:])
    return position is not None and later[Kind.USER] < reach[0] and later[Kind.TOOL_USE] < reach[1]


def _files_read(evidence: Evidence) -> list[str]:
    viewed = [path for path in evidence.viewed if path not in evidence.changed][-_FILES_READ:]
    return [openings.READ + ", ".join(map(code, viewed))] if viewed else []


def _native(material: Material, summary: str) -> str:
    """Where the history before it is gone, the summary is all there is, so more of it stays."""
    body = summary[max((found.start() for found in _NATIVE_START.finditer(summary)), default=0) :]
    opening = f"{openings.NATIVE} (written by a model, not checked)"
    if material.evidence.history_before_summary:
        return _quoted(material, opening, summary, _NATIVE, _NATIVE_REGATHERED.sub("", body))
    return _quoted(material, opening, summary, _NATIVE_ALONE, body)


def _quoted(material: Material, opening: str, whole: str, limit: int, best: str = "") -> str:
    """All of the `best` part if it fits. Else its start and its end, and where the whole is."""
    text = (best or whole).strip()
    if len(whole) > limit:
        opening = f"{opening}, whole at {material.archive(whole)}"
    if len(text) > limit:
        start, end = text[: limit * 3 // 4], text[-limit // 4 :]
        text = "\n".join([start.rpartition("\n")[0] or start, "…", end.partition("\n")[2] or end])
    return f"{opening}:\n{doc.fenced('agent', sendable(text))}"


def _still_holds(entry: str, heading: str, fresh: doc.Sections, account: Account) -> bool:
    if entry.startswith((openings.LATEST, openings.EARLIER, openings.FIRST)):
        return not any(newer.startswith(openings.LATEST) for newer in fresh[doc.GOAL])
    if entry.startswith(openings.PASSING):
        # With no work since, the turn is still where the last checkpoint found it.
        return entry.startswith((openings.NEXT, openings.STEPS)) and not (fresh[doc.NEXT] or account.messages)
    return doc.heading_in("checkpoint", heading) != doc.FACTS or not account.disproves(entry)


def _aged(entry: str, heading: str, evidence: Evidence) -> str:
    """Later work puts in doubt the facts about edited files, and the goal and steps that a model once wrote."""
    if entry.startswith(openings.ALL):
        outdated = entry.startswith(openings.CURRENT) and names_edited_file(entry, evidence, 0)
    elif heading in doc.headings_for(doc.GOAL):
        outdated = len(evidence.requests) > 1
    else:
        outdated = heading in doc.headings_for(doc.NEXT) and evidence.edits > 0
    return openings.STALE + entry.removeprefix(openings.CURRENT).removeprefix("- ") if outdated else entry


def _newest(entries: list[str]) -> list[str]:
    room, kept = dict(openings.MOST), {}
    for entry in reversed(entries):
        opening = next((opening for opening in room if entry.startswith(opening)), None)
        # A reply in the last checkpoint's tail is met again, without the request that it answered.
        same = entry.removeprefix(openings.CURRENT).removeprefix(openings.STALE).split(REPORTED, 1)[-1]
        if same not in kept and (opening is None or room[opening]):
            kept[same] = entry
            if opening:
                room[opening] -= 1
    return list(reversed(kept.values()))
