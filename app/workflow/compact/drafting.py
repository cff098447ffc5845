"""Drafts a checkpoint, and reviews one against the session. Nothing is stored before approval."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint import authorship, checks, restore
from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.agenda import Agenda, rule_choices, with_rules_as_worded
from ctxvet.checkpoint.checks import Check, SearchableText, Unsupported
from ctxvet.checkpoint.draft import MAX_DRAFT_BYTES, Draft, Header, parse_draft
from ctxvet.checkpoint.evidence import Evidence, Excerpt
from ctxvet.checkpoint.gathering import gather
from ctxvet.checkpoint.memory import notes_lacking
from ctxvet.checkpoint.recent import RecentWork
from ctxvet.checkpoint.record import with_record
from ctxvet.checkpoint.restore import Restored
from ctxvet.checkpoint.words import ArchiveText, Words, carry_words
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import StaleCutError, covered, last_before, memory_cut
from ctxvet.compaction.lasting import in_force
from ctxvet.compaction.plan import Checkpoint, Fate, Plan
from ctxvet.compaction.room import Room, checkpoint_cut, room_for
from ctxvet.errors import CtxvetError
from ctxvet.ledger.estimator import estimate
from ctxvet.session.items import Body, Item, Kind, Topic
from ctxvet.store.files import as_text, write_whole
from ctxvet.summarizers import registry
from ctxvet.summarizers.answer import model_sections
from ctxvet.summarizers.summarizer import Material, Options, Summarizer
from ctxvet.text import sendable
from ctxvet.workflow.lineage import LineageItems
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .propose import base_plan

Fates = dict[str, Fate] | None

_FILE_CHARACTERS, _MASKED_END = 2**19, 2**18


class Review(Struct, frozen=True):
    """A draft with what approving it would do."""

    draft: Draft
    plan: Plan
    result: Result
    checks: list[Check]
    left_out: list[Excerpt]  # the person's messages that the next context lacks, each with any archive path
    dropped_rules: list[str]  # those that the person took off the list; approval retires them from the notes

    @property
    def missing(self) -> list[Check]:
        return [check for check in self.checks if check.missing and check.topic != "prompt"]

    @property
    def missing_rules(self) -> list[str]:
        """Returns the rules and pins that the draft lacks. Approving it without them takes an override."""
        return [check.text for check in self.missing if check.topic in ("rule", "pin")]


class Drafter:
    """Works on one snapshot, and on all of it unless `first` and `last` name a range."""

    def __init__(
        self,
        opened: OpenSession,
        snapshot: Snapshot,
        first: str = "",
        last: str = "",
        seen: str = "",
        fates: Fates = None,
    ) -> None:
        """What follows the item `seen` arrived after drafting. It is kept as it is, and needs no checking."""
        self.opened, self.snapshot, self.first, self.last = opened, snapshot, first, last
        self.settings = opened.workspace.settings
        self._seen, self._fates = seen, fates or {}
        self._cleared = {id for id, fate in self._fates.items() if fate in (Fate.ARCHIVE, Fate.DROP)}
        self._archived: dict[str, bytes] = {}  # by the path that approval gives each

    @classmethod
    def resuming(cls, opened: OpenSession, draft: Draft) -> "Drafter":
        header, snapshot = draft.header, opened.refresh()
        if snapshot.session.id != header.session or all(item.id != header.seen for item in snapshot.session.items):
            raise StaleCutError
        return cls(opened, snapshot, header.first, header.cut, header.seen, header.fates)

    # What a draft is made from

    @cached_property
    def items(self) -> list[Item]:
        """The part of the context that the checkpoint speaks for."""
        entries = self.snapshot.entries
        span = covered(entries, self.first, self.last) if self.first else range(len(entries))
        items = [entries[index].item for index in span]
        ids = [item.id for item in items]
        return items[: ids.index(self._seen) + 1] if self._seen in ids else items

    @cached_property
    def lineage(self) -> LineageItems:
        return LineageItems(self.opened, self.snapshot.session, self.items, self._cleared, is_range=bool(self.first))

    @cached_property
    def evidence(self) -> Evidence:
        notes, lineage = self.opened.notes, self.lineage
        evidence = gather(lineage.items, lineage.read, self.snapshot.session.cwd, set(notes.drafted()), self._mask)
        for rule in doc.listed_rules(notes.memory()):
            evidence.add_reviewed_rule(rule, "")
        return evidence

    @cached_property
    def room(self) -> Room:
        """The budgets do not depend on the cut, so that moving it changes nothing that a draft has archived."""
        entries, ids = self.snapshot.entries, {item.id for item in self.items}
        replaced = [entry for entry in entries if entry.item.id in ids]
        return room_for(entries, replaced, self.settings, self.snapshot.thresholds.auto_compact)

    @cached_property
    def words(self) -> Words:
        return self.words_archived_by(self._archive_path)

    def words_archived_by(self, archive: ArchiveText) -> Words:
        each = self.settings.checkpoint.prompt_budget
        return carry_words(self.evidence, each, self.room.messages, self.snapshot.family, archive)

    @cached_property
    def material(self) -> Material:
        return Material(
            session=self.snapshot.session,
            items=[item for item in self.items if item.id not in self._cleared],
            read=self.lineage.read,
            mask=self.opened.workspace.mask,
            evidence=self.evidence,
            memory=self.opened.notes.memory(),
            room=self.room.text,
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
            return authorship.split_stamp(text.partition("\n\n")[2])[1]
        return text

    def restorable(self, cut: str) -> list[Restored]:
        """Returns the files and skills that can follow a checkpoint which ends at this item."""
        staying = self._staying(cut)
        passed_over = staying | self._cleared
        removed = [entry for entry in self.snapshot.entries if entry.item.id not in passed_over]
        kept = [entry for entry in self.snapshot.entries if entry.item.id in staying]
        family = self.snapshot.family
        return restore.restorable(removed, kept, self._masked_body, self._read_file, self.settings.restore, family)

    # Drafting

    def cut(self, summarizer: Summarizer) -> str:
        """Returns the id of the last item that a draft replaces. It raises if there is nothing to summarise."""
        entries = self.snapshot.entries
        if self.last:
            return self.last
        cut = checkpoint_cut(entries, self.settings, self.snapshot.thresholds.auto_compact)
        if not summarizer.summarises:
            cut = min(cut, memory_cut(entries, self.settings.memory))
        return last_before(entries, cut)

    def local(self, template: str = "") -> Draft:
        return self.finish(registry.LOCAL.sections(self.material, Options()), registry.LOCAL, template)

    def from_memory(self) -> Draft:
        return self.finish(registry.MEMORY.sections(self.material, Options()), registry.MEMORY)

    def from_summary(self, summary: str, name: str = registry.NATIVE.name) -> Draft:
        """Returns any model's summary of this context, with all that code carries. The event records `name`."""
        draft = self.finish(model_sections(summary, self.material), registry.NATIVE)
        return Draft(replace(draft.header, summarizer=name), draft.text)

    def finish(self, written: doc.Sections, summarizer: Summarizer, template: str = "") -> Draft:
        """Makes a draft of what a summarizer wrote. It holds all that approval inserts."""
        session, cut = self.snapshot.session, self.cut(summarizer)
        template = template or doc.template_of(written) or self.settings.checkpoint.template
        sections = with_record(written, self.evidence, self.words.messages, template, self.room.text, self._mask)
        pins = dict.fromkeys(self._lost_pins(cut).values())
        sections[doc.PINNED] += [doc.fenced("pinned", pin) for pin in pins]
        sections[doc.NOTES] += notes_lacking(self.material.memory, doc.render(sections))
        restored = restore.within(self.restorable(cut), self.room)
        if summarizer.summarises:
            sections[doc.RECENT] += self._recent_work(doc.render(sections), cut, restored)
        sections[doc.RESTORED] += [one.entry for one in restored]
        text = doc.render({name: found for name, found in sections.items() if found or name in self.evidence.added})
        text = text if text.strip() else f"{doc.EMPTY}\n"
        header = Header(
            version=1,
            session=session.id,
            path=str(self.opened.ref),
            cut=cut,
            seen=session.items[-1].id,
            first=self.first,
            summarizer=summarizer.name,
            restore=tuple(one.name for one in restored),
            fates=self._fates,
            drafted=authorship.drafted_fingerprints(text, self.evidence.added),
        )
        return Draft(header, text)

    def _recent_work(self, text: str, cut: str, restored: list[Restored]) -> list[str]:
        family, lineage = self.snapshot.family, self.lineage
        files = {one.name: one.tokens for one in restored if one.kind == "file"}
        room = max(self.room.text - estimate(text, family), self.room.least_work) - sum(files.values())
        work = RecentWork(
            lineage.recent, lineage.read, self._mask, self.evidence, self.snapshot.session.lineage, family
        )
        return work.entries(room, self._staying(cut), files)

    # Reviewing

    def plan(self, draft: Draft) -> Plan:
        """Returns what approval does. It inserts the draft's text and nothing else, so a pin that it lacks is lost."""
        header, plan = draft.header, base_plan(self.opened, draft.header.fates)
        text, restored = restore.split_off(draft.text, header.restore)
        checkpoint = Checkpoint(self._stamp(text, header) + text, header.cut, header.first, restored)
        lost = self._lost_pins(header.cut)
        pins = {id: pin for id, pin in plan.pins.items() if id not in lost or pin in text}
        return replace(plan, checkpoint=checkpoint, pins=pins)

    def review(self, draft: Draft) -> Review:
        draft = with_rules_as_worded(draft, self.evidence.rules)
        plan = self.plan(draft)
        result = apply(self.snapshot.entries, plan, self.snapshot.family)
        surviving = {entry.item.id for entry in result.entries if not entry.item.cleared}
        dropped = authorship.unpacked(draft.header.dropped)
        found = [
            check
            for check in checks.retention(self.evidence, draft.text, surviving, self._lost_pins(draft.header.cut))
            if check.topic != "rule" or authorship.fingerprint(check.text) not in dropped
        ]
        listed = SearchableText("\n".join(doc.listed_rules(draft.text)))
        unlisted = [rule for rule in self.evidence.rules if not listed.holds(rule)]
        return Review(draft, plan, result, found, self.words.left_out(self.evidence, draft.text, surviving), unlisted)

    def agenda(self, review: Review) -> Agenda:
        """Returns what the reviewer of this draft must decide."""
        sections = doc.parse(review.draft.text)
        return Agenda(
            before_tokens=review.result.before,
            after_tokens=review.result.after,
            goal=doc.section(sections, doc.GOAL),
            next_steps=doc.section(sections, doc.NEXT),
            rules=rule_choices(self.evidence, review.draft),
            missing=review.missing,
            uncovered=[doc.GOAL] if self.evidence.requests and not doc.section(sections, doc.GOAL) else [],
            unsupported=self.unsupported(review.draft),
            left_out=review.left_out,
            unread_tools=self.evidence.unread_tools(),
            running=list(self.evidence.running.values()),
        )

    def unsupported(self, draft: Draft) -> list[Unsupported]:
        summary, items = self.evidence.summary, self.lineage.items
        # A summary is no source for itself, where the history that it replaced can be read.
        if summary and draft.header.summarizer == registry.NATIVE.name and self.evidence.history_before_summary:
            items = [item for item in items if item.id != summary.source]
        sources = checks.Sources(items, self.lineage.read, self.snapshot.session, self.material.memory)
        return checks.unsupported(draft.text, self.evidence, sources, str(self.opened.workspace.data))

    def excerpts(self, draft: Draft) -> list[bytes]:
        """Returns the whole messages that `draft` points at, which approval must archive."""
        return [self._archived[path] for path in dict.fromkeys(self.words.archived.values()) if path in draft.text]

    def _staying(self, cut: str) -> set[str]:
        """Returns the ids of the items that stay in the context."""
        items = [entry.item for entry in self.snapshot.entries]
        span = covered(self.snapshot.entries, self.first, cut)
        return {item.id for item in (*items[: span.start], *items[span.stop :])} | in_force(items)

    def _lost_pins(self, cut: str) -> dict[str, str]:
        thinking = {item.id for item in self.items if item.kind is Kind.THINKING}
        held = self._staying(cut) - thinking
        return {id: sendable(pin) for id, pin in self.opened.notes.pins().items() if id not in held}

    def _stamp(self, text: str, header: Header) -> str:
        """Returns the checkpoint's first line. A draft of version 0.1 does not say what was drafted, and gets none."""
        if not header.drafted:
            return ""
        staying = self._staying(header.cut)
        spoken = [self.lineage.read(item).words for item in self.items if item.typed and item.id in staying]
        added = authorship.additions(text, set(authorship.unpacked(header.drafted)))
        return authorship.Stamp(added, tuple(map(authorship.fingerprint, spoken))).line()

    def _mask(self, text: str) -> str:
        """Only a text's two ends are ever quoted, so the middle of a huge one is blanked instead of searched."""
        mask, middle = self.opened.workspace.mask, len(text) - 2 * _MASKED_END
        if middle <= 0:
            return mask(text).text
        return mask(text[:_MASKED_END]).text + " " * middle + mask(text[-_MASKED_END:]).text

    def _masked_body(self, item: Item) -> Body:
        body = self.opened.body(item)
        return Body(self._mask(body.text), details=replace(body.details, content=self._mask(body.details.content)))

    def _read_file(self, name: str) -> str | None:
        """Reads only inside the working directory of the person's own session. A link may not lead out of it."""
        if project := self.opened.project:
            with suppress(OSError, ValueError, RuntimeError):
                path = (project / name).resolve()
                if path.is_relative_to(project.resolve()) and path.is_file():
                    with path.open(encoding="utf-8-sig") as file:
                        return self._mask(file.read(_FILE_CHARACTERS))
        return None

    def _archive_path(self, text: str) -> str:
        content = text.encode(errors="replace")
        path = self.opened.workspace.archive.path_for(content)
        self._archived[path] = content
        return path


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
