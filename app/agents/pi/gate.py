"""pi behind the `Gate` interface."""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import msgspec

from ctxvet.agents.gate import Answer, Change, Gate, Installation, Landing, Question
from ctxvet.agents.gate_files import MOVED
from ctxvet.agents.shim.folder import ShimFolder
from ctxvet.errors import CtxvetError
from ctxvet.ledger.attribution import account
from ctxvet.session.items import Item
from ctxvet.session.reference import SessionRef
from ctxvet.store.mailbox import name_of
from ctxvet.transcripts.lines import LineFile, dump_line

from .changes import Changes, approval_entry
from .entries import INSERTED, SessionEntry, between
from .transcript import PiTranscript

_SHIM = Path(__file__).with_name("shim")
_OLDEST = (1, 0)
# Where pi finds extensions, and where the packages that it installs keep theirs.
_PACKAGES = ("extensions", "extensions/*", "git/*/*/*", "npm/node_modules/*", "npm/node_modules/@*/*")
_SCRIPTS = ("*.[jt]s", "src/*.[jt]s", "src/*/*.[jt]s", "dist/*.js", "extensions/*.[jt]s", "extensions/*/*.[jt]s")


class PiGate(Gate):
    """An extension that asks in pi, and appends the approved changes to the running session."""

    after_install = "In a pi that is running, type /reload."
    client = "pi"
    probe = ("--mode", "rpc", "--no-session", "--offline")

    @property
    def _shim(self) -> ShimFolder:
        return ShimFolder(self, self.agent.folder / "extensions" / "ctxvet", _SHIM, ["index.js"])

    def install(self, hook_only: bool = False) -> list[str]:
        """pi has no hooks but its extensions, so `hook_only` changes nothing."""
        return [f"an extension, in {self._shim.folder}"] if self._shim.install() else []

    def uninstall(self) -> bool:
        return self._shim.uninstall()

    def upgrade(self) -> None:
        self._shim.renew()

    def installation(self, project: Path) -> Installation:
        folder = str(self._shim.folder)
        if not self._shim.exists():
            return Installation(folder)
        problems = [MOVED] if self._shim.is_outdated() else []
        if () < self.version < _OLDEST:
            problems.append("this pi is too old for the gate, which needs {}.{} or later".format(*_OLDEST))
        notes = tuple(
            f"{path} also handles compactions: an approval takes the place of its summary, but it can cancel first"
            for path in self._rivals(project)
        )
        route = "asks in pi, and lands in the running session"
        return Installation(folder, plugin=True, problems=tuple(problems), notes=notes, route=route)

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        """The shim is also told the name of the session's files in the mailbox."""
        name = name_of(SessionRef(self.agent.key, Path(question.session)))
        is_contested = answer.action == "replace" and question.trigger == "manual" and any(self._rivals(Path.cwd()))
        return msgspec.structs.asdict(answer) | {"mailbox": name, "is_contested": is_contested}

    def _rivals(self, project: Path) -> Iterator[Path]:
        """Yields the scripts of other extensions and of installed packages that handle a compaction."""
        for home, package, script in product((self.agent.folder, project / ".pi"), _PACKAGES, _SCRIPTS):
            for path in home.glob(f"{package}/{script}"):
                if path.parent.name != "ctxvet" and path.is_file() and b"session_before_compact" in path.read_bytes():
                    yield path

    def translate(self, question: Question, change: Change) -> str:
        """The entries as JSON text, which can hold half a surrogate pair as pi's own does."""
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


def _entries_from(session: SessionRef, position: int) -> Iterator[SessionEntry]:
    return between(SessionEntry, LineFile(session.location), position, session.location.stat().st_size)


def _end_of_ours(first: SessionEntry, following: Iterator[SessionEntry]) -> int:
    end = first.end
    for entry in following:
        if not (entry.type == "context_edit" or entry.custom_type == INSERTED or entry.stamp):
            break
        end = entry.end
    return end + 1
