"""Claude Code's session files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from ctxvet.ledger.estimator import Family, family_of
from ctxvet.ledger.models import version_of
from ctxvet.session.context import Compaction, History, Session, Unrecorded
from ctxvet.session.items import Item, ItemPart
from ctxvet.text import one_line
from ctxvet.transcripts.engine import FileTranscript
from ctxvet.transcripts.lines import records_on
from ctxvet.transcripts.pieces import Piece
from ctxvet.transcripts.transcript import Progress, Transcript

from . import discovery
from .branch import LiveBranch
from .clues import ClueFinder, Clues
from .content import record_pieces
from .opening import FileStart, LastReply, last_reply, read_opening
from .records import decode_record
from .request import Request
from .subagents import SessionIndex, find_subagent
from .tree import Node, Tree
from .writing.companions import files_beside, output_name

# Before this, the files that the client restored after a compaction were not written down.
_RECORDS_RESTORES_FROM = (2, 1, 90)
_PAST_CLUE_REACH = 2**19


class ClaudeCodeTranscript(FileTranscript):
    """A session file, read from its end back to the last compaction."""

    agent = "claude-code"
    writes = "session"
    request: Request
    _last: LastReply

    _leaf: str | None = None  # where the context ends, if that is not where the file does

    def _forget(self) -> None:
        super()._forget()
        self._index = SessionIndex(self.path, self.fixed_end)
        self._start(0, LastReply())

    def _start(self, end: int, last: LastReply) -> None:
        self._last = last
        self.request = Request(LiveBranch(Tree(self.file, end, self._family())))
        self._opening: FileStart | None = None
        self._clues = ClueFinder(self.file)

    def read(self, budget: int | None = None) -> Session:
        if self._session and self.fixed_end is None and not self.path.exists():
            self.path = self.file.path = discovery.moved_to(self.path) or self.path
            self._index = SessionIndex(self.path, None)  # Its subagents have moved too.
        return super().read(budget)

    def _lay_out(self, end: int, budget: int | None) -> None:
        self._start(end, last_reply(self.file, end))
        self.request.tree.floor = max(end - budget, 0) if budget else 0
        self.request.update(self.request.branch.follow(self._leaf), ())
        self.request.tree.note_labels()

    def _pieces_at(self, item: Item) -> Iterator[Piece]:
        for _, _, record in records_on(decode_record, item.position, self.file.read(item.position, item.length)):
            yield from record_pieces(record)

    def _extend(self, end: int) -> bool:
        """Takes in what was appended. Returns False where it changes what was read before, which takes a fresh read."""
        branch, tree = self.request.branch, self.request.tree
        known = self._premises()
        tree.floor, added = 0, tree.extend(end)
        self._last = last_reply(self.file, end)
        if (
            self._family() != tree.family  # a new tokenizer changes every estimate
            or any(node.compaction for node in added)  # frees all that came before it
            or branch.cyclic
            or any(map(self._is_out_of_order, added))
        ):
            return False
        self.request.update(branch.follow(self._leaf), added)
        return known == self._premises()

    def _premises(self) -> tuple[object, ...]:
        """Returns what the layout so far rests on."""
        tree = self.request.tree
        return len(tree.damage), tree.start, self.request.branch.chain[:1]

    def _is_out_of_order(self, node: Node) -> bool:
        """Tells a parent written after its child, a second root, or a call with the id of an earlier one."""
        tree = self.request.tree
        child = tree.last_child.get(node.uuid)
        return (
            node.uuid in tree.awaited
            or (child is not None and child.offset < node.offset)
            or (node.parent not in tree.nodes and not node.sidechain)
            or any(map(self.request.reuses_id, node.items))
        )

    def _family(self) -> Family | None:
        return family_of(self._last.model or self.model) if self.sized else None

    def _describe(self) -> Session:
        request = self.request
        branch, tree = request.branch, request.tree
        partial = tree.paused
        # The oldest reply read so far may lack lines, and with them the results of its calls.
        calls = tuple(request.calls)[partial:]
        compaction = branch.chain[0].compaction if branch.chain else None
        earlier_call = None if calls or partial else self._last.call
        version = version_of(tree.latest("version"))
        restores_unrecorded = bool(compaction) and version < _RECORDS_RESTORES_FROM
        needs_prefix = bool(earlier_call or restores_unrecorded or (compaction and not calls))
        opening = self._read_opening(needs_prefix, settled=bool(calls))
        # A past context looks little beyond itself, or a walk through all would search the file many times over.
        start = tree.start - _PAST_CLUE_REACH if self._leaf else 0
        clues = self._clues.clues(start, tree.end, self._last, version) if self.sized else Clues()
        session = Session(
            id=tree.latest("session") or self.path.stem,
            title=one_line(tree.latest("title") or opening.title or tree.latest("ai_title") or opening.prompt, 100),
            cwd=_new_folder(tree) or opening.cwd or tree.latest("cwd"),
            model=(request.calls[-1].model if request.calls else "") or self._last.model or self.model,
            requested_model=clues.requested_model,
            agent=self.agent,
            client_version=tree.latest("version"),
            items=tuple(request.prefix.values()) + tuple(request.items),
            calls=calls,
            compaction=compaction,
            earlier_call=earlier_call,
            prefix_parts=self._unrecorded_parts(clues.prefix_parts),
            clues=clues.windows,
            peaks=clues.peaks,
            evicted=frozenset(tree.evicted),
            origin=tree.origin or opening.origin,
            problems=() if partial else self._problems(self._damage()),
            partial=partial,
            headless=branch.broken or bool(request.items and request.items[0].reply),
        )
        return _with_prefix(session, opening, needs_prefix, restores_unrecorded)

    def _read_opening(self, sized: bool, settled: bool) -> FileStart:
        """Until a call has been made, the file's start may still be in the making."""
        tree = self.request.tree
        if settled and self._opening:
            return self._opening
        opening = read_opening(self.file, tree.end, tree.family if sized else None)
        if settled and not tree.paused:
            self._opening = opening
        return opening

    def _unrecorded_parts(self, parts: tuple[ItemPart, ...]) -> tuple[ItemPart, ...]:
        """Returns those parts of the client's account of its prefix that no item stands for."""
        if not parts or self.request.prefix:
            return ()
        recorded = {item.layer for item in self.request.items if item.standing}
        return tuple(part for part in parts if part.layer not in recorded)

    def _damage(self) -> dict[int, str]:
        """How much was loaded from before a compaction depends on how the file was read, so that is left out."""
        branch, damage = self.request.branch, self.request.tree.damage
        compacted = branch.chain and branch.chain[0].compaction
        floor = min(node.offset for node in branch.chain) if compacted and damage else 0
        return {offset: what for offset, what in damage.items() if offset >= floor} | branch.notes

    def history(self, progress: Progress | None = None) -> History:
        if self._leaf:
            return History(self.read().calls)
        return self._index.history(progress)

    def history_bookmark(self) -> bytes:
        return self._index.bookmark()

    def resume_history(self, bookmark: bytes) -> None:
        self._index.resume(bookmark)

    def _before(self, compaction: Compaction, sized: bool) -> Self:
        file = self._open()  # This transcript may not have been read yet, as in a worker.
        file.poll()
        offset, line = file.line_at(compaction.position)
        past = self.until(offset, sized)
        for _, _, record in records_on(decode_record, offset, line):
            past._leaf = record.logical_parent_uuid
        return past

    def until(self, end: int, sized: bool = True) -> Self:
        past = super().until(end, sized)
        past._leaf = None
        return past

    def originals(self) -> dict[str, Path | bytes]:
        beside = {f"{self.path.stem}/{name}": path for name, path in files_beside(self.path).items()}
        return super().originals() | beside

    def whole_output(self, item: Item) -> str | None:
        name = output_name(self, item)
        # A subagent's outputs lie with those of its session.
        folders = (folder.parent for folder in self.path.parents[:3] if folder.name == "subagents")
        path = next(folders, self.path.with_suffix("")) / name
        return path.read_text("utf-8", "replace") if name and path.is_file() and not path.is_symlink() else None

    def subagent(self, item: Item) -> Transcript | None:
        found = find_subagent(self.request, self.body, item)
        if not found:
            return None
        subagent = ClaudeCodeTranscript(found[0], self.model)
        subagent._leaf = found[1]
        return subagent


def _new_folder(tree: Tree) -> str:
    """Returns where `/cd` took the session. One in a worktree is still resumed from its project."""
    folder = tree.latest("moved_to")
    return "" if "/.claude/worktrees/" in folder.replace("\\", "/") else folder


def _with_prefix(session: Session, opening: FileStart, needs_prefix: bool, restores_unrecorded: bool) -> Session:
    """Adds what the file's start says of the tokens that no record holds."""
    prefix = opening.prefix if needs_prefix else 0
    if session.origin and not session.calls:
        prefix = session.origin.prefix
    elif opening.compacted and session.calls:  # the first call of all held restored files too
        prefix = 0
    if session.compaction and session.earlier_call:
        prefix += opening.unsent(session.items)
    unrecorded = Unrecorded.RESTORED_FILES if restores_unrecorded and not session.origin else Unrecorded.NOTHING
    if opening.forked and not session.compaction:
        unrecorded = Unrecorded.PARENT_CONTEXT
    return replace(session, prefix_hint=prefix, unrecorded=unrecorded)
