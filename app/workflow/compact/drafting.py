"""Drafts a checkpoint, and reviews one against the session. Nothing is stored before approval."""

from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint import agenda as agendas
from ctxvet.checkpoint import authorship, checks
from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.agenda import Agenda
from ctxvet.checkpoint.checks import Check, SearchableText, Unsupported
from ctxvet.checkpoint.draft import MAX_DRAFT_BYTES, Draft, Header, parse_draft
from ctxvet.checkpoint.evidence import Evidence
from ctxvet.checkpoint.memory import injection, rule_fingerprint, without_rules
from ctxvet.checkpoint.phrasing import job_entry
from ctxvet.checkpoint.restore import Restored
from ctxvet.checkpoint.showings import showings
from ctxvet.checkpoint.words import Words, carry_words, with_words
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import StaleCutError, covered, default_cut, last_before, memory_cut
from ctxvet.compaction.plan import Checkpoint, Fate, Plan
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.store.files import as_text, write_whole
from ctxvet.summarizers import registry
from ctxvet.summarizers.answer import model_sections
from ctxvet.summarizers.summarizer import Material, Options, Summarizer
from ctxvet.workflow.lineage import LineageItems
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .gathering import gathered
from .propose import base_plan
from .working_set import WorkingSet

Fates = dict[str, Fate] | None


class Review(Struct, frozen=True):
    """A draft with what approving it would do."""

    draft: Draft
    plan: Plan
    result: Result
    checks: list[Check]
    restorable: list[Restored]
    uncovered: list[str]
    dropped_rules: list[str]  # those that the person took off the list; approval retires them from the notes

    @property
    def missing(self) -> list[Check]:
        return [check for check in self.checks if check.missing and check.topic != "prompt"]

    @property
    def missing_rules(self) -> list[str]:
        return [check.text for check in self.missing if check.topic == "rule"]


class Drafter:
    """Works on one snapshot, and on all of it unless `first` and `last` name a range."""

    def __init__(
        self, opened: OpenSession, snapshot: Snapshot, first: str = "", last: str = "", seen: str = ""
    ) -> None:
        """What follows the item `seen` arrived after drafting. It is kept as it is, and needs no checking."""
        self.opened, self.snapshot, self.first, self.last = opened, snapshot, first, last
        self.settings = opened.workspace.settings
        self._seen = seen
        self._excerpts: dict[str, bytes] = {}  # by the path that approval gives each
        self._working_sets: dict[range, WorkingSet] = {}

    @classmethod
    def resuming(cls, opened: OpenSession, draft: Draft) -> "Drafter":
        header, snapshot = draft.header, opened.refresh()
        if snapshot.session.id != header.session or all(item.id != header.seen for item in snapshot.session.items):
            raise StaleCutError
        return cls(opened, snapshot, header.first, header.cut if header.first else "", header.seen)

    @cached_property
    def items(self) -> list[Item]:
        """The part of the context that the checkpoint speaks for."""
        entries = self.snapshot.entries
        span = covered(entries, self.first, self.last) if self.first else range(len(entries))
        return self._until_seen([entries[index].item for index in span])

    @cached_property
    def recall(self) -> LineageItems:
        return LineageItems(self.opened, self.snapshot.session, self.items if self.first else None)

    @cached_property
    def evidence(self) -> Evidence:
        return gathered(self.opened, self._until_seen(self.recall.items), self.recall.read)

    @cached_property
    def words(self) -> Words:
        return carry_words(self.evidence, self.settings.checkpoint, self.snapshot.family, self._archive_path)

    @cached_property
    def material(self) -> Material:
        return Material(
            session=self.snapshot.session,
            title=base_title(self.snapshot.session.title),
            items=self.items,
            read=self.recall.read,
            evidence=self.evidence,
            memory=self.opened.notes.memory(),
            archive=self._archive_path,
            settings=self.settings,
            agent=self.opened.agent,
            project=self.opened.project,
        )

    @cached_property
    def previous(self) -> str:
        """The last checkpoint or native summary."""
        last = next((item for item in reversed(self.snapshot.session.items) if item.kind is Kind.SUMMARY), None)
        text = self.opened.body(last).text if last else ""
        if last and last.topic is Topic.CHECKPOINT:
            return authorship.split_record(text.partition("\n\n")[2])[1]
        return text

    def local(self, template: str | None = None, fates: Fates = None) -> Draft:
        return self.finish(registry.LOCAL.sections(self.material, Options(template or "")), registry.LOCAL, fates)

    def from_memory(self, fates: Fates = None) -> Draft:
        return self.finish(registry.MEMORY.sections(self.material, Options()), registry.MEMORY, fates)

    def from_summary(self, summary: str, name: str = registry.NATIVE.name, fates: Fates = None) -> Draft:
        """Any model's summary of this context, with all that code carries. The event records it under `name`."""
        draft = self.finish(model_sections(summary, self.material), registry.NATIVE, fates)
        return Draft(replace(draft.header, summarizer=name), draft.text)

    def finish(self, sections: doc.Sections, summarizer: Summarizer, fates: Fates = None) -> Draft:
        """Make a draft of a summarizer's sections: the person's words and pins are added here."""
        entries, session = self.snapshot.entries, self.snapshot.session
        cut = (
            default_cut(entries, self.settings) if summarizer.summarises else memory_cut(entries, self.settings.memory)
        )
        last = self.last or last_before(entries, cut)
        span = covered(entries, self.first, last)
        text = doc.render(with_words(sections, self.words, self.evidence))
        text = doc.with_pins(text, self._pins(span))
        if summarizer.summarises:
            shown = showings(self.recall.items, self.recall.read, self.evidence)
            text, restored = self._working_set(span).filled(text, shown)
        else:
            restored = self._working_set(span).restored()
        header = Header(
            version=1,
            session=session.id,
            path=str(self.opened.ref),
            cut=last,
            seen=session.items[-1].id,
            first=self.first,
            summarizer=summarizer.name,
            restore=tuple(one.name for one in restored),
            fates=fates or {},
            drafted=authorship.drafted_fingerprints(text, self.evidence.added),
        )
        return Draft(header, text)

    def plan(self, draft: Draft) -> Plan:
        header = draft.header
        span = covered(self.snapshot.entries, header.first, header.cut)
        dropped = set(map(rule_fingerprint, self._dropped_rules(draft)))
        memory = injection(without_rules(self.opened.notes.memory(), dropped), draft.text)
        restored = [restored.text for restored in self._working_set(span).offered if restored.name in header.restore]
        text = self._record(draft, span) + draft.text
        checkpoint = Checkpoint(text, header.cut, header.first, tuple(filter(None, [memory, *restored])))
        return replace(base_plan(self.opened, header.fates), checkpoint=checkpoint)

    def review(self, draft: Draft) -> Review:
        draft = agendas.with_rules_as_worded(draft, self.evidence.rules)
        header, entries, plan = draft.header, self.snapshot.entries, self.plan(draft)
        result = apply(entries, plan, self.snapshot.family)
        surviving = {entry.item.id for entry in result.entries if not entry.item.cleared}
        chosen = authorship.unpacked(header.dropped)
        found = [
            check
            for check in checks.retention(self.evidence, "\n".join([draft.text, *plan.pins.values()]), surviving)
            if check.topic != "rule" or authorship.fingerprint(check.text) not in chosen
        ]
        summarised = header.summarizer != registry.MEMORY.name
        uncovered = checks.uncovered_sections(draft.text, self.evidence) if summarised else []
        offered = self._working_set(covered(entries, header.first, header.cut)).offered
        return Review(draft, plan, result, found, offered, uncovered, self._dropped_rules(draft))

    def agenda(self, review: Review) -> Agenda:
        """What the reviewer of this draft must decide."""
        sections = doc.parse(review.draft.text)
        entries, earlier = agendas.entries_of(sections), agendas.entries_of(doc.parse(self.previous))
        follows_checkpoint = bool(self.evidence.checkpoint) and self.evidence.native_summary is None
        return Agenda(
            before_tokens=review.result.before,
            after_tokens=review.result.after,
            goal=doc.section(sections, doc.GOAL),
            next_steps=doc.section(sections, doc.NEXT),
            rules=agendas.rule_choices(self.evidence, review.draft.text),
            missing=review.missing,
            uncovered=review.uncovered,
            unsupported=self.unsupported(review.draft),
            left_out=self.words.left_out,
            unread_tools=self.evidence.unread_tools(),
            running=[job_entry(job) for job in self.evidence.running.values()],
            added=agendas.not_among(entries, earlier) if follows_checkpoint else [],
            removed=agendas.not_among(earlier, entries) if follows_checkpoint else [],
            verbatim=list(filter(agendas.is_verbatim, entries)),
        )

    def unsupported(self, draft: Draft) -> list[Unsupported]:
        # A summary is no source for itself, where the history that it replaced can be read.
        retells = draft.header.summarizer == registry.NATIVE.name and self.evidence.history_before_summary
        sources = self._source_text(without=self.evidence.native_summary) if retells else self._everything
        return checks.unsupported(draft.text, self.evidence, sources, str(self.opened.workspace.data))

    def excerpts(self, draft: Draft) -> list[bytes]:
        """The whole texts that `draft` points at, which approval must archive."""
        if str(self.opened.workspace.archive.folder) not in draft.text:
            return []
        # Drafting again names them again.
        self.words  # noqa: B018
        registry.LOCAL.sections(self.material, Options())
        return [content for path, content in self._excerpts.items() if path in draft.text]

    def _until_seen(self, items: list[Item]) -> list[Item]:
        ids = [item.id for item in items] if self._seen else []
        return items[: ids.index(self._seen) + 1] if self._seen in ids else items

    def _pins(self, span: range) -> list[str]:
        entries = self.snapshot.entries
        outside = {entry.item.id for entry in (*entries[: span.start], *entries[span.stop :])}
        return [text for id, text in self.opened.notes.pins().items() if id not in outside]

    def _working_set(self, span: range) -> WorkingSet:
        if span not in self._working_sets:
            self._working_sets[span] = WorkingSet(self.opened, self.snapshot, span)
        return self._working_sets[span]

    def _dropped_rules(self, draft: Draft) -> list[str]:
        listed = SearchableText("\n".join(doc.parse(draft.text).get(doc.CONSTRAINTS, ())))
        return [rule for rule in self.evidence.rules if not listed.holds(rule)]

    def _record(self, draft: Draft, span: range) -> str:
        """The checkpoint's first line. A draft of version 0.1 does not say what was drafted, and so gets none."""
        if not draft.header.drafted:
            return ""
        kept = {entry.item.id for entry in self.snapshot.entries[span.stop :]}
        spoken = [self.opened.body(item).words for item in self.items if item.typed and item.id in kept]
        added = authorship.additions(draft.text, set(authorship.unpacked(draft.header.drafted)))
        return authorship.Record(added, tuple(map(authorship.fingerprint, spoken))).line()

    @cached_property
    def _everything(self) -> SearchableText:
        return self._source_text()

    def _source_text(self, without: Item | None = None) -> SearchableText:
        items = (item for item in self.recall.items if item is not without)
        return checks.source_text(items, self.recall.read, self.snapshot.session, self.opened.notes.memory())

    def _archive_path(self, text: str) -> str:
        content = text.encode(errors="replace")
        path = self.opened.workspace.archive.path_for(content)
        self._excerpts[path] = content
        return path


def base_title(title: str) -> str:
    """A title without the mark of an earlier approval, so that marks do not pile up."""
    return title.partition(" · ctxvet ")[0]


def read_draft(path: Path) -> Draft:
    with path.open("rb") as file:
        return decode_draft(file, str(path))


def decode_draft(file: BinaryIO, name: str) -> Draft:
    if len(content := file.read(MAX_DRAFT_BYTES + 1)) > MAX_DRAFT_BYTES:
        raise CtxvetError(f"{name}: larger than the limit of {MAX_DRAFT_BYTES >> 20} MiB for a draft")
    return parse_draft(as_text(content, name))


def saved_draft_file(opened: OpenSession) -> Path:
    return opened.notes.draft_file(opened.snapshot.session.id)


def save_draft(opened: OpenSession, draft: Draft) -> Path:
    write_whole(path := saved_draft_file(opened), [draft.render().encode()])
    return path
