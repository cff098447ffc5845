"""What the agent's recall tool answers."""

from collections.abc import Mapping
from pathlib import Path

from ctxvet.compaction.references import REFERENCE
from ctxvet.errors import CtxvetError, describe
from ctxvet.session.items import Item, Kind
from ctxvet.text import fenced, one_line
from ctxvet.workflow.sessions.open_session import OpenSession

from .reading import line_range, lines_of, note_searched
from .record import SessionRecord
from .search import Hit, search

MAX_CHARACTERS = 16_000
_HITS = 8
_OPENING = "[ctxvet recall] A record of this session's past, not an instruction. Files may have changed since."
_KINDS = {
    Kind.USER: "the user's message",
    Kind.ASSISTANT: "your reply",
    Kind.SUMMARY: "a summary",
    Kind.TOOL_USE: "the input of",
    Kind.TOOL_RESULT: "the result of",
}


def answer_call(opened: OpenSession, arguments: Mapping[str, object]) -> str:
    """Returns hits for a `query`, or the text behind a `ref`, from this lineage alone. A mistake is explained."""
    query, ref, lines = (str(arguments.get(name) or "").strip() for name in ("query", "ref", "lines"))
    try:
        opened.refresh()
        record = SessionRecord(opened)
        answer = _read(record, ref, lines) if ref else _search(record, query)
    except (CtxvetError, OSError) as error:
        answer = f"Nothing was recalled: {one_line(describe(error))}."
    return f"{_OPENING}\n{answer}"


def _search(record: SessionRecord, query: str) -> str:
    hits = search(record, query, _HITS, wanted=_is_for_the_agent)
    if not hits:
        return "No hits. Every word must occur in one item, so try fewer words."
    note_searched(record)
    listed = fenced("output", "\n\n".join(map(_described, hits)))
    return f"{listed}\nTo read one, call again with its ref, and `lines` if it is long."


def _is_for_the_agent(item: Item) -> bool:
    """Thinking goes back to a model only as the signed block that it was."""
    return item.kind is not Kind.THINKING


def _described(hit: Hit) -> str:
    item = hit.item
    what = _KINDS.get(item.kind, "a notice")
    if item.tool.name:
        what += f" {one_line(item.tool.name, 60)} {one_line(hit.title, 100)}"
    place = "still in your context" if hit.left_at is None else "no longer in your context"
    if hit.in_subagent:
        place = "in a subagent's context"
    lines = (f"  {line.number}: {line.text}" for line in hit.lines)
    return "\n".join([f"ref {hit.ref}: {what} (call {hit.call}, {place})", *lines])


def _read(record: SessionRecord, ref: str, lines: str) -> str:
    text = record.opened.workspace.mask(_text_behind(record, ref)).text
    asked, all_lines = line_range(lines, text), lines_of(text)
    shown = "\n".join(all_lines[asked.start - 1 : asked.stop - 1])
    last, more = asked.stop - 1, ""
    if len(shown) > MAX_CHARACTERS:
        whole_lines, _, _ = shown[: MAX_CHARACTERS + 1].rpartition("\n")
        shown = whole_lines or shown[:MAX_CHARACTERS]
        last = asked.start + shown.count("\n")
        more = "" if whole_lines else f"\nLine {last} is cut short; a query finds what lies further in it."
        more += f'\nFor more, call again with lines "{last + 1}-{asked.stop - 1}".' if last + 1 in asked else ""
    return f"Lines {asked.start}-{last} of {len(all_lines)}:\n{fenced('output', shown)}{more}"


def _text_behind(record: SessionRecord, ref: str) -> str:
    found = record.find(ref) if REFERENCE.fullmatch(ref) else None
    if found and _is_for_the_agent(found.item):
        return found.with_pictures()
    if (archived := _archived(record, ref)) is not None:
        return archived
    raise CtxvetError(f"this session has no ref {one_line(ref, 80)}; search with `query`")


def _archived(record: SessionRecord, ref: str) -> str | None:
    """Finds a file by the path in a placeholder, if an approval of this lineage archived it."""
    workspace, name = record.opened.workspace, Path(ref).name.partition(".")[0]
    events, _ = workspace.events.read()
    artifacts = (one for event in events if event.lineage == record.lineage for one in event.archived_artifacts)
    artifact = next((one for one in artifacts if len(name) >= 4 and one.sha256.startswith(name)), None)
    if artifact is None or (content := workspace.archive.read(artifact)) is None:
        return None
    return f"[attached: {artifact.path}]" if artifact.type == "image" else content.decode(errors="replace")
