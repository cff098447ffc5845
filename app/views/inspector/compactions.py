"""Past compactions and approvals: what each did, what it left out, and what the agent then had to get back."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ctxvet.checkpoint.checks import Check, Kept
from ctxvet.session.context import moment
from ctxvet.session.items import Body, Item, Kind, Topic, unrecorded
from ctxvet.store.archive import Archive, Artifact
from ctxvet.text import one_line, plural, short
from ctxvet.transcripts.transcript import Progress
from ctxvet.views.checks import audit_tally, check_row, unsupported_row, worst_first
from ctxvet.views.overview import clock
from ctxvet.widgets.chart import COMPACTION
from ctxvet.widgets.lines import Line, joined
from ctxvet.workflow.compact.audit import Audit, audit
from ctxvet.workflow.compact.log import LogEntry, read_log
from ctxvet.workflow.recall.record import Found, HeldContext, SessionRecord
from ctxvet.workflow.recall.refetches import CompactionEffect, compaction_effects
from ctxvet.workflow.sessions.open_session import OpenSession

from .outline import Listing, Row, fixed, opener
from .search import call_name, found_row, is_own

_EVENT_NAMES = {"summary_failed": "failed summary", "refused": "refusal"}


def compactions_listing(opened: OpenSession, progress: Progress) -> Listing:
    """Lists the newest first. It reads the whole history, so it belongs in a worker."""
    record = SessionRecord(opened, progress)
    entries, problems = read_log(opened.workspace, record.lineage)
    unreviewed = sum(entry.event.unreviewed for entry in entries)
    maker = _CompactionRows(record, audit(opened))
    groups = []
    for effect in compaction_effects(record):
        entry = _approval_of(effect.context, entries)
        entries = [other for other in entries if other is not entry]
        groups.append(maker.group(effect, entry))
    groups += [maker.group(None, entry) for entry in entries]

    rows = [Row(fixed([(one_line(problem), "danger")])) for problem in problems]
    for _, group in sorted(groups, key=lambda pair: pair[0])[::-1]:
        rows += [*group, Row(fixed([]))]
    title = f"Compactions · {unreviewed:,} unreviewed" if unreviewed else "Compactions"
    return Listing(title, rows, "Nothing has left this context, and nothing has been approved.")


def _approval_of(context: HeldContext, entries: Sequence[LogEntry]) -> LogEntry | None:
    """Returns the approval that began a context: its file names it, or the gate had just delivered it."""
    origin = context.source.session.origin
    if context.earlier and context.earlier.source is not context.source:
        return next((entry for entry in entries if origin and entry.event.event_id == origin.event), None)
    began = moment(context.began.time) if context.began else 0
    delivered = [entry for entry in entries if entry.event.route == "gate" and entry.status.startswith("delivered")]
    return next((entry for entry in reversed(delivered) if moment(entry.event.time) <= began), None)


class _CompactionRows:
    """Makes the rows of one compaction, of one approval, or of an approval and the compaction that it made."""

    def __init__(self, record: SessionRecord, audits: Sequence[Audit]) -> None:
        self._record, self._audits = record, audits
        self._messages = {item.id: Found(context, item) for context in record.contexts for item in context.items}

    def group(self, effect: CompactionEffect | None, entry: LogEntry | None) -> tuple[float, list[Row]]:
        """Returns its time and its rows."""
        context = effect.context if effect else None
        time = context.began.time if context and context.began else ""
        head = Row(fixed([]))
        rows: list[Row] = []
        if effect and context:
            head, rows = self._compaction(effect)
        if entry:
            time = entry.event.time
            about = [*_event_facts(entry), *head.about]
            head = replace(head, draw=fixed(_event_line(entry)), key=entry.event.event_id, about=about)
            rows += self._archived(head.key, entry.event.archived_artifacts)
            head = replace(head, title=head.title or "The approval", event=entry.event.event_id)
        return moment(time), [head, *rows]

    def _compaction(self, effect: CompactionEffect) -> tuple[Row, list[Row]]:
        context, summary = effect.context, effect.summary
        call = call_name(self._record, context, context.first_call)
        head = found_row(self._record, summary) if summary else Row(fixed([]))
        head = replace(head, draw=fixed(compaction_line(context, head.item)), key=call, target=None)
        head = replace(head, title=f"The compaction before {call}")
        head = replace(head, call=context.first_call if is_own(self._record, context) else 0)
        rows: list[Row] = []
        text = summary.text() if summary else ""
        for found in self._audits:
            if found.compaction == context.began or (text and not context.began and text in found.summary):
                head = replace(head, about=[audit_tally(found)])
                rows = list(self._checks(call, found))
        for name, exchanges in (("fetched again", effect.fetched_again), ("recalled", effect.recalled)):
            results = [found_row(self._record, exchange.result) for exchange in exchanges]
            rows += opener(f"{call}:{name}", f"{plural(len(results), 'result')} {name}", results)
        return head, rows

    def _checks(self, key: str, found: Audit) -> Iterator[Row]:
        """Shows each rule that is not verbatim, and a way to the rest."""
        rules, others, kept = [], [], []
        for number, check in enumerate(worst_first(found.checks)):
            row = self._check_row(f"{key}:{number}", check)
            if check.kept is Kept.VERBATIM:
                kept.append(row)
            elif check.topic == "rule":
                rules.append(row)
            else:
                others.append(row)
        claims = [
            Row(fixed(unsupported_row(claim)), claim.text, about=[unsupported_row(claim)])
            for claim in found.unsupported
        ]
        yield from rules
        yield from opener(f"{key}:others", f"{len(others):,} not verbatim", others)
        yield from opener(f"{key}:claims", f"{len(claims):,} with no source", claims)
        yield from opener(f"{key}:kept", f"{len(kept):,} verbatim", kept)

    def _check_row(self, key: str, check: Check) -> Row:
        about = [[(one_line(check.text, 600), "bold")]]
        if check.nearest:
            about += [[], [("Nearest in the summary: ", "muted"), (check.nearest, "italic")]]
        row = Row(fixed([]))
        if message := self._messages.get(check.source):
            row = found_row(self._record, message, check.text[:40])
        return replace(row, draw=fixed([("  ", ""), *check_row(check)]), key=key, about=about, sought=check.text[:40])

    def _archived(self, key: str, artifacts: Sequence[Artifact]) -> list[Row]:
        texts = [artifact for artifact in artifacts if artifact.path.endswith(".txt")]
        texts.sort(key=lambda artifact: artifact.type != "summary")
        rows = [_artifact_row(self._record.opened.workspace.archive, artifact) for artifact in texts]
        return opener(f"{key}:archived", f"{plural(len(rows), 'text')} archived", rows)


def _artifact_row(archive: Archive, artifact: Artifact) -> Row:
    def read(_: object) -> Body:
        content = archive.read(artifact) or b"That file is gone from the archive, or was altered."
        return Body(content.decode(errors="replace"))

    item = unrecorded(artifact.sha256, Kind.REMINDER, "", "", 0)
    line = [(f"{artifact.sha256[:12]}  ", "muted"), (artifact.type, "")]
    return Row(fixed(line), artifact.sha256, artifact.type, item=item, read_body=read)


def compaction_line(context: HeldContext, summary: Item | None) -> Line:
    """Says how a context began, by the summary that opened it, if any did."""
    name = "compaction"
    if summary:
        name = "checkpoint" if summary.topic is Topic.CHECKPOINT else "the client's summary"
    began, calls = context.began, context.source.history.calls
    sizes = short(began.before_tokens) if began and began.before_tokens else ""
    if sizes and context.first_call <= len(calls):
        sizes += f" → {short(calls[context.first_call - 1].input)}"
    return _headline(name, sizes, began.time if began else "")


def _headline(name: str, sizes: str, time: str) -> Line:
    facts = [fact for fact in (sizes, clock(time, "%b %d %H:%M")) if fact]
    return [COMPACTION, (f" {name}", "bold"), *((f" · {fact}", "muted") for fact in facts)]


def _event_line(entry: LogEntry) -> Line:
    event = entry.event
    sizes = f"{short(event.before_tokens)} → ~{short(event.after_tokens)}" if event.target else ""
    line = _headline(_EVENT_NAMES.get(event.event_type, event.name), sizes, event.time)
    warning = [(" UNREVIEWED ", "bold reverse warn")] if event.unreviewed else []
    check = ("✗ altered, ", "bold danger") if entry.faults else ("✓ ", "ok")
    return joined([line[:2], warning], " ") + line[2:] + [("  ", ""), check, (one_line(entry.status), "")]


def _event_facts(entry: LogEntry) -> Iterator[Line]:
    event = entry.event
    if event.unreviewed:
        yield [("Nobody answered the gate, so it applied this by itself.", "warn")]
    yield from ([(one_line(fault, 600), "danger")] for fault in entry.faults)
    yield from ([("Approved without: ", "muted"), (one_line(rule, 600), "danger")] for rule in event.overridden)
    facts = {
        "changed": event.cleared and f"{plural(len(event.cleared), 'result')} cleared",
        "kept": event.constraints and f"{plural(len(event.constraints), 'rule')} word for word",
        "next call": entry.recorded_tokens and f"{entry.recorded_tokens:,} tokens, with the next prompt",
        "event": f"{event.event_id}, trigger {event.trigger}",
        "from": event.source,
        "to": event.target != event.source and event.target,
    }
    yield from ([(f"{name:<11}", "muted"), (one_line(text, 600), "")] for name, text in facts.items() if text)
