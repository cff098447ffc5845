"""One quick pass over a whole session file for its calls and compactions."""

from collections import defaultdict

from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from ctxvet.session.context import Call, Compaction, History
from ctxvet.session.patterns import lazy_pattern
from ctxvet.text import one_line
from ctxvet.transcripts.blocks import Reply
from ctxvet.transcripts.lines import LineFile, decode_line
from ctxvet.transcripts.replies import ReplyNames
from ctxvet.transcripts.transcript import Progress

from .records import Outline, decode_outline, decode_progress

_PROGRESS_STEP = 2**19
# The pattern keeps an id from naming a path outside the session's folder.
AGENT_ID = lazy_pattern(rb'agentId"?: ?"?([A-Za-z0-9_-]{1,80})')
_SAFE_ID = lazy_pattern(r"[A-Za-z0-9_-]{1,80}")
_TOOL_USE_ID = lazy_pattern(rb'"tool_use_id": ?"([\w-]{1,100})"')


class Thread(Struct):
    """The calls and compactions of the main conversation, or of the sidechains."""

    calls: dict[str, Call] = {}
    compactions: list[tuple[int, Compaction]] = []
    _names: ReplyNames = field(default_factory=ReplyNames)

    def take(self, record: Outline, offset: int, length: int) -> None:
        if record.type == "user":
            self._names.note_user_turn()
        elif record.type == "assistant" and isinstance(record.message, Reply):
            reply_id = record.message.id or record.name(offset)
            call = record.message.call(reply_id, record.time, offset + length)
            stopped = record.message.stop_reason is not None
            name = self._names.name(reply_id, record.request_id or "", call.input if call else 0, stopped)
            if call:
                self.calls[name] = call if name == reply_id else replace(call, id=name)
        elif compaction := record.compaction(offset):
            self.compactions.append((len(self.calls), compaction))


_Bookmark = tuple[int, Thread, Thread, dict[str, Thread], dict[str, str], dict[str, str]]


class CallIndex:
    """Reads only what was appended since it was last asked."""

    def __init__(self, file: LineFile, end: int | None) -> None:
        self.file, self.fixed_end = file, end
        self._reset()

    def _reset(self) -> None:
        self.position = 0
        self.main, self.sidechains = Thread(), Thread()
        self.repeated: dict[str, Thread] = defaultdict(Thread)  # by subagent, what the parent's file holds of it
        self.briefs: dict[str, str] = {}
        self.started: dict[str, str] = {}  # the tool call that started each subagent, by the subagent's id

    def bookmark(self) -> bytes:
        return msgpack.encode((self.position, self.main, self.sidechains, self.repeated, self.briefs, self.started))

    def resume(self, bookmark: bytes) -> None:
        if self.position:
            return
        self.file.poll()
        state = msgpack.decode(bookmark, type=_Bookmark)
        if state[0] <= self.file.end:
            self.position, self.main, self.sidechains, repeated, self.briefs, self.started = state
            self.repeated = defaultdict(Thread, repeated)

    @property
    def is_subagent_file(self) -> bool:
        return not self.main.calls and not self.main.compactions

    def update(self, progress: Progress | None = None) -> History:
        if self.file.poll() == "replaced":
            self._reset()
        end = self.file.end if self.fixed_end is None else self.fixed_end
        report_at = self.position + _PROGRESS_STEP
        for offset, line in self.file.forward(self.position, end):
            if progress and offset > report_at:
                self.position, report_at = offset, offset + _PROGRESS_STEP
                progress(offset / end)
            self._read(offset, line)  # decoding an outline is faster than searching the line first
        self.position = end
        thread = self.sidechains if self.is_subagent_file else self.main
        return History(tuple(thread.calls.values()), tuple(thread.compactions))

    def _read(self, offset: int, line: bytes) -> None:
        for start, length, record in decode_line(decode_outline, offset, line)[0]:
            (self.sidechains if record.is_sidechain else self.main).take(record, start, length)
            if record.type == "user" and not record.is_sidechain and b'"agentId"' in line:
                self._note_subagent(line)
            elif record.type == "progress" and b'"agent_progress"' in line:
                self._note_progress(offset, line)

    def _note_progress(self, offset: int, line: bytes) -> None:
        for start, length, record in decode_line(decode_progress, offset, line)[0]:
            step = record.data
            self.repeated[step.agent_id].take(step.message, start, length)
            if _SAFE_ID.fullmatch(step.agent_id):
                self.started.setdefault(step.agent_id, record.started_by)
            if step.prompt:
                self.briefs.setdefault(step.agent_id, one_line(step.prompt, 100))

    def _note_subagent(self, line: bytes) -> None:
        agent, call = AGENT_ID.search(line, line.rfind(b'"agentId"')), _TOOL_USE_ID.search(line)
        if agent and call:
            self.started.setdefault(agent[1].decode(), call[1].decode())
