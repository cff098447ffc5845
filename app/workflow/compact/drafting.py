"""Drafts a checkpoint, and reviews one against the session."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.authorship import fingerprint
from ctxvet.checkpoint.checks import (
    Check,
    SearchableText,
    Unsupported,
    retention,
    source_text,
    uncovered_sections,
    unsupported,
)
from ctxvet.checkpoint.draft import MAX_DRAFT_BYTES, Draft, Header, parse_draft
from ctxvet.checkpoint.evidence import Evidence, gather
from ctxvet.checkpoint.memory import injection, memory_sections
from ctxvet.checkpoint.phrasing import record_sections
from ctxvet.checkpoint.restore import Restored, restorable
from ctxvet.checkpoint.words import Words, carry_words, with_words
from ctxvet.compaction.apply import Result, apply
from ctxvet.compaction.cut import StaleCutError, covered, default_cut, last_before, memory_cut
from ctxvet.compaction.plan import Checkpoint, Fate, Plan
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item, Kind, Topic
from ctxvet.store.archive import Artifact
from ctxvet.store.files import as_text, write_whole
from ctxvet.summarizers.local import local_sections
from ctxvet.text import printable
from ctxvet.workflow.sessions.lineage import LineageItems
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .preview import base_plan

_RESTORED_FILE_BYTES = 2**19


class Review(Struct, frozen=True):
    draft: Draft
    plan: Plan
    result: Result
    checks: list[Check]
    restorable: list[Restored]
    uncovered: list[str]

    @property
    def missing(self) -> list[Check]:
        return [check for check in self.checks if check.missing and check.topic != "prompt"]

    @property
    def missing_rules(self) -> list[str]:
        return [check.text for check in self.missing if check.topic == "rule"]


class Drafter:
    """Works on one snapshot, and on all of it unless `first` and `last` name a range."""

    def __init__(self, opened: OpenSession, snapshot: Snapshot, first: str = "", last: str = "") -> None:
        self.opened, self.snapshot, self.first, self.last = opened, snapshot, first, last
        self.settings = opened.workspace.settings
        self.artifacts: dict[str, Artifact] = {}
        self.keeps_archive = True  # off for a drafter that only measures
        self._restorable: dict[range, list[Restored]] = {}

    @classmethod
    def resuming(cls, opened: OpenSession, draft: Draft) -> "Drafter":
        header, snapshot = draft.header, opened.refresh()
        if snapshot.session.id != header.session or all(item.id != header.seen for item in snapshot.session.items):
            raise StaleCutError
        return cls(opened, snapshot, header.first, header.cut if header.first else "")

    @cached_property
    def items(self) -> list[Item]:
        """The part of the context that the checkpoint speaks for."""
        entries = self.snapshot.entries
        span = covered(entries, self.first, self.last) if self.first else range(len(entries))
        return [entries[index].item for index in span]

    @cached_property
    def recall(self) -> LineageItems:
        return LineageItems(self.opened, self.snapshot.session, self.items if self.first else None)

    @cached_property
    def evidence(self) -> Evidence:
        drafted = set(self.opened.notes.drafted())
        return gather(self.recall.items, self.recall.read, self.snapshot.session.cwd, drafted)

    @cached_property
    def words(self) -> Words:
        return carry_words(self.evidence, self.settings.checkpoint, self.snapshot.family, self._archive)

    @cached_property
    def previous(self) -> str:
        """The last checkpoint or native summary."""
        last = next((item for item in reversed(self.snapshot.session.items) if item.kind is Kind.SUMMARY), None)
        text = self.opened.body(last).text if last else ""
        return text.partition("\n\n")[2] if last and last.topic is Topic.CHECKPOINT else text

    def local(self, template: str | None = None, fates: dict[str, Fate] | None = None) -> Draft:
        title, template = self.snapshot.session.title, template or self.settings.checkpoint.template
        sections = local_sections(self.evidence, base_title(title), self.recall.read, self._archive, template)
        return self.finish(sections, "local", fates)

    def from_memory(self, fates: dict[str, Fate] | None = None) -> Draft:
        """No fresh summary: the notes, the person's words, and a longer tail."""
        sections = memory_sections(self.opened.notes.memory())
        for heading, entries in record_sections(self.evidence).items():
            sections |= {heading: sections.get(heading, []) + entries} if entries else {}
        return self._draft(sections, "memory", memory_cut(self.snapshot.entries, self.settings.memory), fates)

    def finish(self, sections: doc.Sections, summarizer: str, fates: dict[str, Fate] | None = None) -> Draft:
        """Make a draft of any summariser's sections: the person's words and pins are added here."""
        cut = default_cut(self.snapshot.entries, self.settings)
        return self._draft(sections, summarizer, cut, fates)

    def _draft(self, sections: doc.Sections, summarizer: str, cut: int, fates: dict[str, Fate] | None) -> Draft:
        entries, session = self.snapshot.entries, self.snapshot.session
        last = self.last or last_before(entries, cut)
        span = covered(entries, self.first, last)
        outside = {entry.item.id for entry in (*entries[: span.start], *entries[span.stop :])}
        pins = [text for id, text in self.opened.notes.pins().items() if id not in outside]
        # Restoring must not eat what the checkpoint frees.
        room, restore = (
            sum(entries[i].tokens for i in span if entries[i].item.kind is not Kind.PREFIX) // 4,
            [],
        )
        for restored in sorted(self.restorable(span), key=lambda restored: restored.kind != "skill"):
            if restored.tokens <= room:
                room -= restored.tokens
                restore.append(restored.name)
        header = Header(
            version=1,
            session=session.id,
            path=str(self.opened.ref),
            cut=last,
            seen=session.items[-1].id,
            first=self.first,
            summarizer=summarizer,
            restore=tuple(restore),
            fates=fates or {},
        )
        text = printable(doc.render(with_words(sections, self.words, self.evidence)))
        self._note_authorship(text)
        return Draft(header, doc.with_pins(text, pins))

    def _note_authorship(self, text: str) -> None:
        """So that the next round can tell which entries a person added to this draft."""
        if self.keeps_archive:
            added = {entry for entries in self.evidence.added.values() for entry in entries}
            drafted = {entry for entries in doc.parse(text).values() for entry in entries} - added
            self.opened.notes.add_drafted(map(fingerprint, drafted))

    def restorable(self, span: range) -> list[Restored]:
        if span not in self._restorable:
            entries, family = self.snapshot.entries, self.snapshot.family
            removed, kept = entries[span.start : span.stop], (*entries[: span.start], *entries[span.stop :])
            found = restorable(removed, kept, self.opened.body, self._read_file, self.settings.restore, family)
            self._restorable[span] = found
        return self._restorable[span]

    def plan(self, draft: Draft) -> Plan:
        header, entries = draft.header, self.snapshot.entries
        offered = self.restorable(covered(entries, header.first, header.cut))
        memory = injection(self.opened.notes.memory(), draft.text)
        restored = [restored.text for restored in offered if restored.name in header.restore]
        checkpoint = Checkpoint(draft.text, header.cut, header.first, tuple(filter(None, [memory, *restored])))
        return replace(base_plan(self.opened, header.fates), checkpoint=checkpoint)

    def review(self, draft: Draft) -> Review:
        header, entries, plan = draft.header, self.snapshot.entries, self.plan(draft)
        offered = self.restorable(covered(entries, header.first, header.cut))
        result = apply(entries, plan, self.snapshot.family)
        surviving = {entry.item.id for entry in result.entries if not entry.item.cleared}
        checks = retention(self.evidence, "\n".join([draft.text, *plan.pins.values()]), surviving)
        uncovered = [] if header.summarizer == "memory" else uncovered_sections(draft.text)
        return Review(draft, plan, result, checks, offered, uncovered)

    def unsupported(self, draft: Draft) -> list[Unsupported]:
        return unsupported(draft.text, self.evidence, self._everything, str(self.opened.workspace.data))

    @cached_property
    def _everything(self) -> SearchableText:
        title, notes = self.snapshot.session.title, self.opened.notes.memory()
        return source_text(self.recall.items, self.recall.read, f"{title}\n{notes}")

    def _archive(self, text: str) -> str:
        if not self.keeps_archive:
            return str(self.opened.workspace.archive.folder)
        artifact = self.opened.workspace.archive.put("excerpted", text.encode(errors="replace"))
        self.artifacts[artifact.path] = artifact
        return artifact.path

    def _read_file(self, name: str) -> str | None:
        """Only inside the working directory of the person's own session; a link may not lead out of it."""
        if project := self.opened.project:
            with suppress(OSError, ValueError, RuntimeError):
                path = (project / name).resolve()
                if path.is_relative_to(project.resolve()) and path.is_file():
                    with path.open(encoding="utf-8-sig") as file:
                        return file.read(_RESTORED_FILE_BYTES)
        return None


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
