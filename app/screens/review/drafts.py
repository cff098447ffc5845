"""Where the review's drafts come from."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ctxvet.checkpoint.draft import Draft
from ctxvet.compaction.cut import range_of_rounds
from ctxvet.compaction.plan import Fate
from ctxvet.errors import CtxvetError
from ctxvet.store.files import write_whole
from ctxvet.store.mailbox import Hold
from ctxvet.workflow.compact.drafting import Drafter, read_draft, saved_draft_file
from ctxvet.workflow.sessions.open_session import OpenSession

from .state import Checked, checked


class FirstDraft(NamedTuple):
    """What the review opens with."""

    checked: Checked
    was_saved: bool = False
    set_aside: Path | None = None  # holds an unfinished draft that no longer fits


class Drafts:
    """Drafts of one session, or of a range of its rounds. Every method reads the session."""

    def __init__(
        self, opened: OpenSession, fates: dict[str, Fate], rounds: tuple[int, int] | None, hold: Hold | None
    ) -> None:
        self.opened, self.fates, self.rounds, self.hold = opened, fates, rounds, hold

    def drafter(self) -> Drafter:
        snapshot = self.opened.refresh()
        first, last = range_of_rounds(snapshot.entries, *self.rounds) if self.rounds else ("", "")
        return Drafter(self.opened, snapshot, first, last, fates=self.fates)

    def check_new(self, drafter: Drafter, draft: Draft) -> Checked:
        header = replace(draft.header, trigger=self.hold.trigger if self.hold else "manual")
        return checked(drafter, Draft(header, draft.text))

    def check_changed(self, drafter: Drafter, draft: Draft) -> Checked:
        header = draft.header
        if header.first and header.cut != drafter.last:  # a range answers only for what it covers
            drafter = Drafter(self.opened, drafter.snapshot, header.first, header.cut, fates=header.fates)
        return checked(drafter, draft)

    def first(self, from_memory: bool) -> FirstDraft:
        """The draft that was left unfinished, if it still fits the session; else a new one."""
        path, set_aside = saved_draft_file(self.opened), None
        if path.exists():
            if resumed := None if self.rounds or from_memory else self._resumed(path):
                return FirstDraft(checked(*resumed), was_saved=True)
            set_aside = path.with_suffix(".earlier.md")
            write_whole(set_aside, [path.read_bytes()])
        drafter = self.drafter()
        draft = drafter.from_memory() if from_memory else drafter.local()
        return FirstDraft(self.check_new(drafter, draft), set_aside=set_aside)

    def _resumed(self, path: Path) -> tuple[Drafter, Draft] | None:
        with suppress(CtxvetError):
            draft = read_draft(path)
            return Drafter.resuming(self.opened, draft), draft
        return None
