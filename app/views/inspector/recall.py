"""When a text came and went: search hits over the whole session, and what each compaction made the agent get back."""

from collections.abc import Sequence

from msgspec import Struct

from ctxvet.session.context import History
from ctxvet.session.items import ReadBody
from ctxvet.text import one_line, plural, short, without_colours
from ctxvet.transcripts.transcript import Progress
from ctxvet.views.items import item_name, label_of, title_of
from ctxvet.views.overview import clock
from ctxvet.widgets.chart import COMPACTION
from ctxvet.widgets.lines import Line, joined, spread
from ctxvet.workflow.recall.evidence import Aftermath, Exchange, Trail, aftermaths, trail
from ctxvet.workflow.recall.record import Context, Found, SessionRecord
from ctxvet.workflow.recall.search import Hit, search

from .messages import call_number
from .outline import Outline, Place, Row, first_few, text_row

_MOST_HITS = 200
_SUMMARY_LINES, _FETCHES_SHOWN = 3, 5
_WIDTH_FOR_WORDS = 76
_TRIGGERS = {"auto": "automatic", "manual": "on request"}


class _Lineage(Struct, frozen=True):
    """Calls are numbered in the open session. What came in one that it continues has no number here."""

    record: SessionRecord

    @property
    def history(self) -> History:
        return self.record.sources[0].history

    @property
    def cwd(self) -> str:
        return self.record.sources[0].session.cwd

    def is_own(self, context: Context) -> bool:
        return context.source is self.record.sources[0]

    def call(self, context: Context, number: int) -> str:
        return f"call {number:,}" + (
            "" if self.is_own(context) else f" of session {one_line(context.source.session.id[:8])}"
        )

    def column(self, found: Found) -> Line:
        return [(call_number(found.call if self.is_own(found.context) else 0, self.history), "muted")]

    def read_body(self, context: Context) -> ReadBody | None:
        return None if self.is_own(context) else context.source.transcript.body

    def mark(self, context: Context, call: int) -> int:
        """Where the timeline shows it, if at all."""
        return call if self.is_own(context) else 0

    def place(self, found: Found, query: str = "") -> Place | None:
        return Place(item=found.item.id, call=found.call, query=query) if self.is_own(found.context) else None


def search_outline(record: SessionRecord, query: str, progress: Progress) -> Outline:
    """Reads the transcript, so it belongs in a worker."""
    hits = search(record, query, _MOST_HITS, progress)
    rows = [_hit_row(_Lineage(record), hit, trail(hit, query), query) for hit in hits]
    count = f"the best {len(hits)} hits" if len(hits) == _MOST_HITS else plural(len(hits), "hit")
    gone = sum(1 for hit in hits if hit.gone_after)
    title = f"Search “{one_line(query, 30)}” · {count}" + (f", {gone} no longer in the context" if gone else "")
    return Outline(title, rows, "Nothing in the whole session matches.")


def _hit_row(lineage: _Lineage, hit: Hit, after: Trail, query: str) -> Row:
    item, first_line = hit.item, without_colours(hit.lines[0].text) if hit.lines else ""

    def draw(width: int) -> Line:
        name = [*lineage.column(hit.found), *item_name(item, width=9 if width < _WIDTH_FOR_WORDS else 12)]
        text = _marked(one_line(first_line) or title_of(item, lineage.cwd), query)
        return spread([*name, *text], _whereabouts(hit, after, width), width)

    holds_query = query.casefold() in hit.text.casefold()
    return Row(
        draw,
        f"{hit.ref}:{item.id}",
        f"{label_of(item)} · {title_of(item, lineage.cwd)}",
        _story(lineage, hit, after),
        [item],
        lineage.read_body(hit.found.context),
        query if holds_query else first_line.strip(" …")[:60],
        target=lineage.place(hit.found, query),
        call=lineage.mark(hit.found.context, hit.call),
    )


def _marked(line: str, query: str) -> Line:
    """From a little before the match, so that a narrow row still shows it."""
    start = line.lower().find(query.lower())
    if start < 0:
        return [(line, "")]
    before = line[:start] if start <= 24 else "…" + line[start - 16 : start]
    return [(before, ""), (line[start : start + len(query)], "bold warn"), (line[start + len(query) :], "")]


def _whereabouts(hit: Hit, after: Trail, width: int) -> Line:
    if hit.left_at is None:
        return [("  in context", "ok")]
    left = [(f"  left at {hit.left_at:,}", "pink")]
    if after.fetched_again and width >= _WIDTH_FOR_WORDS:
        left.append((f", again at {after.fetched_again.call:,}", "warn"))
    return left


def _story(lineage: _Lineage, hit: Hit, after: Trail) -> list[Line]:
    time = clock(hit.item.time, " (%b %d %H:%M)")
    steps: list[Line] = [[(f"Came with {lineage.call(hit.found.context, hit.call)}", "bold"), (time, "muted")]]
    if hit.gone_after is None:
        return [joined([*steps, [("still in the context", "ok")]])]
    steps.append([(f"left at {lineage.call(hit.gone_after, hit.gone_after.next_call)}", "bold pink")])
    if again := after.fetched_again:
        steps.append([(f"fetched again at {lineage.call(again.context, again.call)}", "bold warn")])
    elif hit.item.tool_use_id:
        steps.append([("not fetched again", "muted")])
    return [joined(steps), *_summary_wording(after)]


def _summary_wording(after: Trail) -> list[Line]:
    if not after.summary:
        return []
    if not after.summary_lines:
        return [[("The summary does not mention it.", "danger")]]
    said = [[("▎ ", "pink"), (one_line(line.text, 240), "")] for line in after.summary_lines[:_SUMMARY_LINES]]
    return [[("The summary that took its place says:", "pink")], *said]


def compactions_outline(record: SessionRecord) -> Outline:
    """Reads the transcript, so it belongs in a worker."""
    lineage, found = _Lineage(record), aftermaths(record)
    rows = [row for number, one in enumerate(found) for row in _aftermath_rows(lineage, number, one)]
    empty = "Nothing has left this context: the session has not been compacted."
    return Outline(f"Compactions {len(found):,}", rows, empty)


def _aftermath_rows(lineage: _Lineage, number: int, aftermath: Aftermath) -> list[Row]:
    again = [_exchange_row(lineage, one, "fetched again") for one in aftermath.fetched_again]
    recalled = [_exchange_row(lineage, one, "recalled") for one in aftermath.recalled]
    return [
        *([text_row([])] if number else []),
        _compaction_row(lineage, number, aftermath),
        *first_few(again, _FETCHES_SHOWN, f"again:{number}", "that were fetched again"),
        *first_few(recalled, _FETCHES_SHOWN, f"recalled:{number}", "that were recalled"),
    ]


def _compaction_row(lineage: _Lineage, number: int, aftermath: Aftermath) -> Row:
    context, summary = aftermath.context, aftermath.summary
    began = context.began
    is_native = context.earlier is not None and context.earlier.source is context.source
    how = _TRIGGERS.get(began.trigger, "") if began and is_native else "approved in ctxvet"
    title = f"before {lineage.call(context, context.first_call)}"
    facts = [how, _sizes(context), clock(began.time, "%b %d %H:%M") if began else ""]
    label = joined([[COMPACTION, (f" {title}", "bold")], *([(fact, "muted")] for fact in facts if fact)])
    count = len(aftermath.fetched_again)
    verdict = [(f"  {count:,} fetched again" if count else "  nothing fetched again", "warn" if count else "ok")]
    return Row(
        lambda width: spread(label, verdict, width),
        f"compaction:{number}",
        f"The compaction {title}",
        [label, _consequence(aftermath.fetched_again, aftermath.recalled)],
        [summary.item] if summary else [],
        lineage.read_body(context),
        target=Place(call=context.first_call) if lineage.is_own(context) else None,
        call=lineage.mark(context, context.first_call),
    )


def _sizes(context: Context) -> str:
    calls = context.source.history.calls
    before = context.began.before_tokens if context.began else 0
    after = f" → {short(calls[context.first_call - 1].input)}" if context.first_call <= len(calls) else ""
    return f"{short(before)}{after}" if before else ""


def _consequence(again: Sequence[Exchange], recalled: Sequence[Exchange]) -> Line:
    repeats = f"Until the next one, the agent repeated {plural(len(again), 'call')} whose results had left"
    return [(repeats + (f", and used recall {plural(len(recalled), 'time')}." if recalled else "."), "")]


def _exchange_row(lineage: _Lineage, exchange: Exchange, how: str) -> Row:
    call, result = exchange.call, exchange.result
    title = title_of(call.item, lineage.cwd)
    label = [("  ", ""), *lineage.column(call), *item_name(result.item, width=9), (title, "")]
    figures = [(f"  {how}", "muted"), (f"{'~' + short(result.item.estimate):>7}", "muted")]
    return Row(
        lambda width: spread(label, figures[width < _WIDTH_FOR_WORDS :], width),
        f"{how}:{result.item.id}",
        f"{label_of(call.item)} · {title}",
        [[(f"{how.capitalize()} at {lineage.call(call.context, call.call)}.", "bold")]],
        [result.item],
        lineage.read_body(result.context),
        target=lineage.place(result),
        call=lineage.mark(call.context, call.call),
    )
