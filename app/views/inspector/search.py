"""Search hits over the whole session, each with when its text came and went."""

from msgspec.structs import replace

from ctxvet.text import one_line, plural, without_colours
from ctxvet.transcripts.transcript import Progress
from ctxvet.views.items import item_name, label_of, title_of
from ctxvet.views.overview import clock
from ctxvet.widgets.lines import Line, joined, spread
from ctxvet.workflow.recall.record import Found, HeldContext, SessionRecord
from ctxvet.workflow.recall.refetches import Trail, trail
from ctxvet.workflow.recall.search import Hit, search
from ctxvet.workflow.sessions.open_session import OpenSession

from .outline import Listing, Place, Row, fixed

_MOST_HITS = 200
_SUMMARY_LINES = 3


def is_own(record: SessionRecord, context: HeldContext) -> bool:
    """Whether a context is of the open session, and not of one that it continues."""
    return context.source is record.sources[0]


def call_name(record: SessionRecord, context: HeldContext, number: int) -> str:
    if is_own(record, context):
        return f"call {number:,}"
    return f"call {number:,} of session {one_line(context.source.session.id[:8])}"


def found_row(record: SessionRecord, found: Found, query: str = "") -> Row:
    """Returns a row that shows an item of any past context, and leads to it where the open session holds it."""
    item = found.item
    title = title_of(item, found.context.source.session.cwd)
    row = Row(
        fixed([*item_name(item), (title, "")]), f"{found.call}:{item.id}", f"{label_of(item)} · {title}", item=item
    )
    if is_own(record, found.context):
        return replace(row, target=Place(item=item.id, call=found.call, query=query), call=found.call)
    return replace(row, read_body=found.context.source.body)


def search_listing(opened: OpenSession, query: str, progress: Progress) -> Listing:
    """Reads the transcript, so it belongs in a worker."""
    record = SessionRecord(opened, progress)
    hits = search(record, query, _MOST_HITS, progress)
    count = f"the best {len(hits)} hits" if len(hits) == _MOST_HITS else plural(len(hits), "hit")
    if gone := sum(1 for hit in hits if hit.gone_after):
        count += f", {gone} no longer in the context"
    rows = [_hit_row(record, hit, query) for hit in hits]
    return Listing(f"Search “{one_line(query, 30)}” · {count}", rows, "Nothing in the whole session matches.")


def _hit_row(record: SessionRecord, hit: Hit, query: str) -> Row:
    first_line = without_colours(hit.lines[0].text) if hit.lines else ""
    text = [*item_name(hit.item), *_marked(one_line(first_line) or title_of(hit.item, ""), query)]
    status = ("  in context", "ok") if hit.left_at is None else (f"  left at {hit.left_at:,}", "pink")
    return replace(
        found_row(record, hit.found, query),
        draw=lambda width: spread(text, [status], width),
        about=_story(record, hit, trail(hit, query)),
        sought=query if query.casefold() in hit.text.casefold() else first_line.strip(" …")[:60],
    )


def _marked(line: str, query: str) -> Line:
    """Starts a little before the match, so that a narrow row still shows it."""
    start = line.lower().find(query.lower())
    if start < 0:
        return [(line, "")]
    before = line[:start] if start <= 24 else "…" + line[start - 16 : start]
    return [(before, ""), (line[start : start + len(query)], "bold warn"), (line[start + len(query) :], "")]


def _story(record: SessionRecord, hit: Hit, after: Trail) -> list[Line]:
    time = clock(hit.item.time, " (%b %d %H:%M)")
    steps = [[(f"Came with {call_name(record, hit.found.context, hit.call)}", "bold"), (time, "muted")]]
    if hit.gone_after is None:
        return [joined([*steps, [("still in the context", "ok")]])]
    steps.append([(f"left at {call_name(record, hit.gone_after, hit.gone_after.next_call)}", "bold pink")])
    if again := after.fetched_again:
        steps.append([(f"fetched again at {call_name(record, again.context, again.call)}", "bold warn")])
    story = [joined(steps)]
    if after.summary_lines:
        story.append([("The summary that took its place says:", "pink")])
        story += [[("▎ ", "pink"), (one_line(line.text, 240), "")] for line in after.summary_lines[:_SUMMARY_LINES]]
    elif after.summary:
        story.append([("The summary does not hold these words.", "danger")])
    return story
