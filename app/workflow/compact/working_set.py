"""What the agent is given to work from after a checkpoint: restored skills and files, and excerpts of the rest."""

from collections.abc import Sequence
from contextlib import suppress

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.excerpts import excerpts
from ctxvet.checkpoint.restore import Restored, restorable
from ctxvet.checkpoint.showings import Showing
from ctxvet.compaction.lasting import in_force
from ctxvet.session.items import Kind
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

_FILE_BYTES = 2**19
_BYTES_PER_TOKEN = 4
_REPLACED_SHARE = 0.25  # of what the checkpoint replaces: restoring must not eat what it frees
_LEAST_SHARE = 0.25  # of the room, however long the text and the tail are
_FILES_SHARE = 0.2  # of what is left of it; a whole file holds few of the needed lines for its size


class WorkingSet:
    """For the checkpoint that replaces the entries in `span`."""

    def __init__(self, opened: OpenSession, snapshot: Snapshot, span: range) -> None:
        self._opened, settings, entries = opened, opened.workspace.settings, snapshot.entries
        removed = entries[span.start : span.stop]
        lasting = in_force([entry.item for entry in entries])
        self._tail = (*(entry for entry in removed if entry.item.id in lasting), *entries[span.stop :])
        self._room = settings.checkpoint.room_tokens * _BYTES_PER_TOKEN
        replaced = sum(entry.tokens for entry in removed if entry.item.kind is not Kind.PREFIX)
        self._most_tokens = int(replaced * _REPLACED_SHARE)
        kept = (*entries[: span.start], *self._tail)
        self.offered = restorable(removed, kept, opened.body, self._read_file, settings.restore, snapshot.family)

    def restored(self, bytes_for_files: float = float("inf")) -> list[Restored]:
        """As many as fit, skills first."""
        tokens, chosen = self._most_tokens, []
        for one in sorted(self.offered, key=lambda one: one.kind != "skill"):
            size = _size(one.text) if one.kind == "file" else 0
            if one.tokens <= tokens and size <= bytes_for_files:
                tokens -= one.tokens
                bytes_for_files -= size
                chosen.append(one)
        return chosen

    def filled(self, text: str, showings: Sequence[Showing]) -> tuple[str, list[Restored]]:
        """A checkpoint's text with its excerpts, and what to restore beside it."""
        if not self._room:
            return text, self.restored()
        items = (entry.item for entry in self._tail if entry.item.recorded and entry.item.kind is not Kind.THINKING)
        present = [text, *(self._opened.body(item).text for item in items if not item.standing)]
        least = self._room * _LEAST_SHARE
        restored = self.restored(max(self._room - sum(map(_size, present)), least) * _FILES_SHARE)
        present += [one.text for one in restored]
        room = max(self._room - sum(map(_size, present)), least * (1 - _FILES_SHARE))
        spare_tokens = self._most_tokens - sum(one.tokens for one in restored)
        room = min(room, spare_tokens * _BYTES_PER_TOKEN - _size(text))
        return doc.with_entries(text, doc.EXCERPTS, excerpts(showings, "\n".join(present), int(room))), restored

    def _read_file(self, name: str) -> str | None:
        """Only inside the working directory of the person's own session; a link may not lead out of it."""
        if project := self._opened.project:
            with suppress(OSError, ValueError, RuntimeError):
                path = (project / name).resolve()
                if path.is_relative_to(project.resolve()) and path.is_file():
                    with path.open(encoding="utf-8-sig") as file:
                        return file.read(_FILE_BYTES)
        return None


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
