"""A rollout of Codex as a transcript."""

import re
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from ctxvet.session.context import Problem, Provider, Session
from ctxvet.session.items import Body, Item, Kind
from ctxvet.session.tools import Role
from ctxvet.transcripts.linear import LinearTranscript
from ctxvet.transcripts.lines import records_on
from ctxvet.transcripts.pieces import Piece

from . import discovery
from .chain import ChainFile, read_chain
from .content import item_pieces, record_pieces
from .layout import CodexLayout
from .records import decode

_OPENAI = re.compile(r"(?:openai/)?(?:gpt-(?!oss)|codex|o\d|$)")


class CodexTranscript(LinearTranscript):
    """One thread, with the history that it points to. `home` is Codex's folder."""

    layout_kind = CodexLayout
    agent = "codex"
    writes = "session"
    file: ChainFile
    layout: CodexLayout

    def __init__(self, path: Path, model: str, home: Path) -> None:
        self.home = home
        self._chain = read_chain(path, home)
        self._polled: dict[str, str] = {}
        self._is_live: bool | None = None  # an abandoned file that was opened by its path stays itself
        super().__init__(path, model)

    def _open(self) -> ChainFile:
        return ChainFile(self.path, self._chain)

    def _new_layout(self) -> CodexLayout:
        return CodexLayout(self.model, self.sized, self.file, self._polled)

    def read(self, budget: int | None = None) -> Session:
        if self.fixed_end is None and self._session and (moved := self._moved()):
            self.path, self._chain = moved, read_chain(moved, self.home)
            self._forget()
        if self._is_live is None and budget is None:
            self._is_live = self.successor() is None
        return super().read(budget)

    def _moved(self) -> Path | None:
        """Finds where the thread goes on after a revert, or after Codex has archived, compressed or unpacked it."""
        if not self.path.exists():
            return next(discovery.rollouts_named(discovery.segment_id(self.path), self.path, self.home), None)
        # A segment that was just opened may get its approved items only now.
        if not self.layout.calls and read_chain(self.path, self.home) != self._chain:
            return self.path
        return self.successor() if self._is_live else None

    def successor(self) -> Path | None:
        return discovery.successor(self.path, {self.path.parent, discovery.new_rollout(self.home, "").parent})

    def _last_boundary(self, floor: int, end: int) -> int:
        seam = max((offset for offset in self._chain.seams if floor <= offset < end), default=0)
        return super()._last_boundary(max(floor, seam), end) or seam

    def _feed(self, start: int, end: int) -> None:
        for offset, line in self.file.forward(start, end):
            self.layout.take_line(offset, line)
            while (turns := self.layout.turns_owed) and self.layout.compaction:
                past = self.until(self.layout.compaction.position, self.sized)
                past.read()
                self.layout = past.layout
                self.layout.take_back(turns)

    def _describe(self) -> Session:
        session, thread = super()._describe(), self._chain.thread
        is_openai = _OPENAI.match(session.model) is not None
        session = replace(
            session,
            id=thread.id or session.id,
            title=discovery.thread_name(self.home, thread.id or "", session.origin is not None) or session.title,
            cwd=thread.cwd or session.cwd,
            client_version=thread.cli_version or "",
            provider=Provider(binds_thinking=is_openai, alternates=not is_openai),
        )
        if not self._chain.missing or session.compaction:
            return session
        problem = Problem(f"it continues the rollout {self._chain.missing}, which was not found")
        return replace(session, headless=True, problems=(problem, *session.problems))

    def _prefix_hint(self) -> int:
        layout = self.layout
        if not layout.origin:
            return super()._prefix_hint()
        if not layout.compaction:
            return layout.origin.prefix
        # With an origin, the ledger takes a hint to leave out what is recorded.
        recorded = 0 if layout.calls else sum(item.estimate for item in layout.prefix)
        return max(super()._prefix_hint() - recorded, 0)

    def body(self, item: Item) -> Body:
        body = super().body(item)
        if item.kind is Kind.TOOL_USE and (command := self._polled.get(item.tool_use_id)):
            return replace(body, details=replace(body.details, target=command))
        return body

    def _pieces_at(self, item: Item) -> list[Piece]:
        return _line_pieces(self.file.read(item.position, item.length))

    def originals(self) -> dict[str, Path | bytes]:
        bases = (base.path for base in self.file.chain.bases)
        return {path.name: path for path in (*bases, self.path)}

    def whole_output(self, item: Item) -> str | None:
        """Returns the result where Codex stored more of it than it sent."""
        if item.kind is not Kind.TOOL_RESULT or not item.recorded:
            return None
        records = records_on(decode, 0, self.file.read(item.position, item.length))
        stored = (record.payload for _, _, record in records if isinstance(record.payload, dict))
        whole = "".join(piece.text for payload in stored for piece in item_pieces(payload, limit=item.length))
        return whole if len(whole) > len(self.body(item).text) else None

    def subagent(self, item: Item) -> "CodexTranscript | None":
        if item.tool.role is not Role.SUBAGENT:
            return None
        handles = (other.tool.handle for other in self.layout.items if other.tool_use_id == item.tool_use_id)
        found = next(discovery.rollouts_named(max(handles, default=""), self.path, self.home), None)
        return CodexTranscript(found, self.model, self.home) if found else None


@lru_cache(maxsize=2)
def _line_pieces(line: bytes) -> list[Piece]:
    """Cached, because one `compacted` line holds hundreds of items."""
    return [piece for _, _, record in records_on(decode, 0, line) for piece in record_pieces(record)]
