"""pi behind the `Gate` interface."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from ctxvet.agents.gate import Answer, Change, Gate, Installation, Landing, Question
from ctxvet.agents.gate_files import MOVED, outdated, write_files
from ctxvet.errors import CtxvetError
from ctxvet.ledger.attribution import account
from ctxvet.session.items import Item
from ctxvet.session.reference import SessionRef
from ctxvet.store.files import file_name, make_folder, read_json, write_json
from ctxvet.store.mailbox import name_of
from ctxvet.transcripts.lines import LineFile, dump_line

from .entries import INSERTED, Entry, between

_SHIM = Path(__file__).with_name("shim")


class _Receipt(Struct):
    """How many of the folders above the extension's were made for it."""

    folders_made: int
    version: Literal[1] = 1


class PiGate(Gate):
    """An extension that asks in pi, and appends the approved changes to the running session."""

    after_install = "In a pi that is running, type /reload."

    @property
    def folder(self) -> Path:
        return self.agent.folder / "extensions" / "ctxvet"

    def install(self, hook_only: bool = False) -> list[str]:
        """pi has no hooks but its extensions, so `hook_only` changes nothing."""
        if not self._is_installed():
            if self.folder.is_dir() and not {*self.folder.iterdir()} <= self._files().keys():
                raise CtxvetError(f"{self.folder} holds an extension that ctxvet did not write; it was left as it is")
            write_json(self._receipt(), _Receipt(sum(not folder.exists() for folder in self.folder.parents)))
        make_folder(self.mailbox)
        return [f"an extension, in {self.folder}"] if write_files(self._files()) else []

    def uninstall(self) -> bool:
        if not self._is_installed():
            return False
        for path in reversed(self._files()):
            path.unlink(missing_ok=True)
        receipt = read_json(self._receipt(), _Receipt)
        with suppress(OSError):  # something else has been put there since
            for folder in (self.folder, *self.folder.parents[: receipt.folders_made if receipt else 0]):
                folder.rmdir()
        self._receipt().unlink(missing_ok=True)
        return True

    def installation(self, project: Path) -> Installation:
        installed = self._is_installed()
        problems = (MOVED,) if installed and outdated(self._files()) else ()
        return Installation(str(self.folder), plugin=installed, problems=problems)

    def upgrade(self) -> None:
        if self._is_installed():
            write_files(self._files())

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        """With where the session's files in the mailbox are, less their suffix."""
        name = name_of(SessionRef(self.agent.key, Path(question.session)))
        return msgspec.structs.asdict(answer) | {"mailbox": str(self.mailbox / name)}

    def translate(self, question: Question, change: Change) -> str:
        """The entries as JSON text, which can hold half a surrogate pair as pi's own does."""
        from .changes import Changes, approval_entry
        from .transcript import PiTranscript

        source = PiTranscript(Path(question.session))
        before = source.read()
        changes = Changes(source, change.after)
        held = [item.id for item in change.before if item.recorded]
        is_current = held == [item.id for item in before.items if item.recorded]
        if not is_current or question.conversation not in [entry.id for entry in changes.branch.entries[-3:]]:
            raise CtxvetError("pi holds another conversation than its file; is the session open twice?")
        entries = changes.entries()
        if changes.uneditable:
            raise CtxvetError(
                "a running pi cannot change a `!` command or a branch summary by itself; "
                "approve a checkpoint from the start, or quit pi and approve again"
            )
        approval = approval_entry(change.after, account(before).total, new_session=False)
        return dump_line([approval, *entries]).decode()

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        entries = _entries_from(session, position)
        for entry in entries:
            if entry.is_boundary:
                is_expected = (entry.type == "compaction") == native
                return Landing(entry.position, _end_of_ours(entry, entries) if is_expected else entry.position)
            if entry.role == "assistant":
                return Landing(entry.position, entry.position)
        return None

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        copies = {entry.position for entry in _entries_from(session, position) if entry.stamp}
        return lambda item: item.position in copies

    def _is_installed(self) -> bool:
        return (self.folder / "where.js").is_file() and (self.folder / "ctxvet.js").is_file()

    def _receipt(self) -> Path:
        return self.data / "installs" / f"{file_name(str(self.folder))}.json"

    def _files(self) -> dict[Path, str]:
        """pi loads `index.js`, so that one comes last."""
        scripts = sorted(_SHIM.glob("*.js"), key=lambda path: path.name == "index.js")
        where = {self.folder / "where.js": f"export const COMMAND = {json.dumps(self.command())};\n"}
        return where | {self.folder / path.name: path.read_text("utf-8") for path in scripts}


def _entries_from(session: SessionRef, position: int) -> Iterator[Entry]:
    return between(Entry, LineFile(session.location), position, session.location.stat().st_size)


def _end_of_ours(first: Entry, following: Iterator[Entry]) -> int:
    end = first.end
    for entry in following:
        if not (entry.type == "context_edit" or entry.custom_type == INSERTED or entry.stamp):
            break
        end = entry.end
    return end + 1
