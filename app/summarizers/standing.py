"""Where the work stands: the request being worked on, the unfinished turn, and what comes next."""

import re
from itertools import islice, takewhile

from ctxvet.checkpoint import openings
from ctxvet.checkpoint.findings import Evidence, Request
from ctxvet.checkpoint.outputs import ending
from ctxvet.checkpoint.phrasing import code, listed
from ctxvet.checkpoint.rules import opens_with_cue
from ctxvet.checkpoint.sentences import sentences
from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.session.tools import ALL_LINES, Outcome, Role, TodoStatus
from ctxvet.text import one_line

from . import passages

_REQUEST, _BRIEF_REQUEST, _PROPOSAL, _OUTPUT = 500, 80, 450, 150  # characters
_OFFER_REACH = 12  # messages
_CALLS_SHOWN, MESSAGES_SHOWN = 8, 4
_PROSE_FILES = (".md", ".txt", ".rst")
_VIEWERS = ("cat", "sed", "nl", "head", "rg", "grep", "find", "ls")  # the end of what they print tells nothing
_ASSENT = re.compile(
    r"(?:yes|yeah|yep|ok(?:ay)?|sure|no|nah|(?:let['’]?s )?(?:go|do)|option|both|\d|好|是|可以|[继繼][续續])\b", re.I
)


def request_gist(prompt: str, evidence: Evidence, limit: int = _REQUEST) -> str:
    """Its opening and its last sentence, less the rules, which have their own section."""
    parts = [
        "…" if (bare := part.lstrip("-*• ")) in evidence.rules and opens_with_cue(bare) else part
        for part in sentences(prompt[:1500])
    ]
    opening = re.sub(r"(?:… )+", "… ", " ".join(parts)).strip("… ")
    last = sentences(prompt[-400:])[-1:]
    if len(opening) > limit and last and len(last[0]) < limit // 3 and last[0] not in evidence.rules:
        return f"{one_line(opening, limit * 2 // 3)} {one_line(last[0])}"  # after a paste comes the question
    return one_line(opening, limit)


def is_brief(request: str) -> bool:
    """Such as "go" or "2, please", which say nothing by themselves."""
    return len(request.encode()) < _BRIEF_REQUEST or bool(_ASSENT.match(request) and len(request) < 3 * _BRIEF_REQUEST)


def is_choice(answer: str) -> bool:
    return is_brief(answer) and "?" not in answer and (len(answer) < _BRIEF_REQUEST // 3 or bool(_ASSENT.match(answer)))


def goal(evidence: Evidence, title: str, read: ReadBody) -> list[str]:
    """The latest request first. Where no request has come since the last checkpoint, that one's goal stays."""
    older = (request for request in reversed(evidence.requests) if request_gist(request.text, evidence))
    if (latest := next(older, None)) is None:
        return []
    entries = [openings.LATEST + _with_what_it_answers(latest, evidence, read)]
    if latest.mid_turn and (opening := next((one for one in older if not one.mid_turn), None)):
        entries[0] += f"\n  - It came during the work on: {_with_what_it_answers(opening, evidence, read)}"
    prompts = [prompt.text for prompt in evidence.prompts.values() if not prompt.detail]
    first = next((text for text in prompts if request_gist(text, evidence)), latest.text)
    before = [] if latest.mid_turn else list(islice(older, 3))
    earlier = [request for request in before if len(request.text.encode()) >= _BRIEF_REQUEST] or before
    if earlier and earlier[0].text not in (first, latest.text):
        entries.append(openings.EARLIER + request_gist(earlier[0].text, evidence, _REQUEST * 2 // 3))
    if first != latest.text:
        entries.append(openings.FIRST + request_gist(first, evidence, _REQUEST // 2))
    is_a_prompt = any(one_line(text).startswith(title[:30].rstrip("…")) for text in prompts)
    if title and not (is_a_prompt or opens_with_cue(title)):
        entries.append(openings.TASK + one_line(title))
    return entries


def _with_what_it_answers(request: Request, evidence: Evidence, read: ReadBody) -> str:
    gist = request_gist(request.text, evidence)
    follows = request.follows if is_brief(gist) and (is_choice(gist) or not request.mid_turn) else None
    proposal = passages.closing(read(follows.item).text, _PROPOSAL) if follows else ""
    return f"{gist}\n  - In answer to the agent's: {proposal}" if proposal else gist


def next_steps(evidence: Evidence, read: ReadBody) -> list[str]:
    """Only what the history states: the agent's last plan and steps, or the message that waits for an answer."""
    last = evidence.said[-1] if evidence.said else None
    if evidence.unanswered:
        text = evidence.requests[-1].text
        request = request_gist(text, evidence, 200) or one_line(text)
        entry = f"{openings.NEXT}act on “{request}”, which the agent has not yet answered"
        return [entry, *_open_offer(evidence, read), *_last_steps(evidence, read, "")]
    if evidence.steps:
        return _unfinished_turn(evidence, read)
    text = read(last.item).text if last else ""
    if passages.asks(text):
        return [f"{openings.WAITING} to answer: {passages.closing(text, _PROPOSAL // 2)}"]
    promised = [part for part in passages.passages(text)[-2:] if passages.PROMISE.search(part)]
    return [f"{openings.NEXT}as the agent last said: {part}" for part in promised[-1:]]


def _unfinished_turn(evidence: Evidence, read: ReadBody) -> list[str]:
    started = [todo.text for todo in evidence.todos.values() if todo.status is TodoStatus.IN_PROGRESS]
    entries = [
        f"{openings.NEXT}finish the to-do in progress: {text}" for text in started[-1:] if evidence.todos_current
    ]
    last = next((read(item).text for item in reversed(evidence.steps) if item.kind is Kind.ASSISTANT), "")
    stated = passages.closing(last, _PROPOSAL) if passages.INTENT.search(last[-_PROPOSAL:]) else ""
    if stated:
        entries.append(f"{openings.NEXT}go on from the steps below. The agent's last stated aim: {stated}")
    return [*entries, *_unchecked_edits(evidence), *_open_offer(evidence, read), *_last_steps(evidence, read, stated)]


def _unchecked_edits(evidence: Evidence) -> list[str]:
    """Edits of this turn that no command has followed."""
    calls = takewhile(lambda item: item.tool.role is not Role.SHELL, reversed(evidence.steps))
    results = (evidence.results.get(call.tool_use_id) for call in calls if call.tool.changes_files)
    paths = {evidence.relative(path) for one in results if one and not one.failed for path in one.tool.paths}
    names = ", ".join(map(code, sorted(path for path in paths if not path.endswith(_PROSE_FILES))))
    if not names:
        return []
    return [f"{openings.NEXT}when the edits are complete, build and test. Nothing has run since those to {names}"]


def _open_offer(evidence: Evidence, read: ReadBody) -> list[str]:
    """What the agent proposed in a recent turn, where the talk went on without a yes or a no, or an edit."""
    replies = [said for said in evidence.said[-_OFFER_REACH:] if said.ends_turn and said.answer]
    offer = next((said for said in reversed(replies) if passages.asks(read(said.item).text)), None)
    if offer is None or offer is replies[-1] or is_choice(offer.answer) or offer.edits_before < evidence.edits:
        return []
    proposal = passages.closing(read(offer.item).text, _PROPOSAL * 2 // 3)
    return [f"{openings.NEXT}settle the agent's offer, which is still open: {proposal}"]


def _last_steps(evidence: Evidence, read: ReadBody, stated: str) -> list[str]:
    calls = [item for item in evidence.steps if item.kind is Kind.TOOL_USE and item.tool.role is not Role.TODO]
    messages = [item for item in evidence.steps if item.kind is Kind.ASSISTANT]
    shown = {item.id for item in (*calls[-_CALLS_SHOWN:], *messages[-MESSAGES_SHOWN:])}
    lines: list[str] = []
    for item in (item for item in evidence.steps if item.id in shown):
        if item.kind is Kind.ASSISTANT:
            said = passages.gist(read(item).text, _PROPOSAL)
            line = "Stated the aim above" if said == stated else f"Said: {said}"
        else:
            line = _step(item, evidence, read, with_result=item in calls[-4:])
        lines += [line] if [line] != lines[-1:] else []
    return [listed(f"{openings.STEPS}, in a turn that is not finished:", lines)] if lines else []


def call_line(call: Item, evidence: Evidence, read: ReadBody, limit: int = 120) -> str:
    tool = call.tool
    if tool.paths and tool.role not in (Role.GREP, Role.GLOB, Role.SHELL):
        target = " ".join(map(evidence.relative, tool.paths))
        target += f":{tool.line_range.start}" if tool.line_range != ALL_LINES else ""
    else:
        target = evidence.local(read(call).details.target) or call.title
    return f"{one_line(tool.name)} {code(one_line(target, limit))}" if target.strip() else one_line(tool.name)


def _step(call: Item, evidence: Evidence, read: ReadBody, with_result: bool) -> str:
    line, result = call_line(call, evidence, read), evidence.results.get(call.tool_use_id)
    if result is None:
        return f"{line} (no result yet)"
    if result.tool.outcome is not Outcome.OK:
        line += f" ({result.tool.outcome.value})"
    elif call.tool.changes_files:
        line += " (done)"
    if with_result and (added := _first_added_line(call, read)):
        line += f", adding {code(one_line(added, 100))}"
    if with_result and call.tool.role is Role.SHELL and not (result.cleared or call.tool.program in _VIEWERS):
        output = ending(read(result).content, _OUTPUT)
        line += f" → {code(one_line(output))}" if output else " → no output"
    return line


def _first_added_line(call: Item, read: ReadBody) -> str:
    edits = read(call).details.edits if call.tool.changes_files else ()
    added = (line for edit in edits[:1] for line in edit.new.split("\n")[:200] if line.strip() not in edit.old)
    return next((line for line in added if not line.lstrip().startswith(("//", "#"))), "")
