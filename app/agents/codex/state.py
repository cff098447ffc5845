"""What a thread's latest records say about how it runs."""

from collections.abc import Iterator

from ctxvet.agents.gate import Attendance, Landing
from ctxvet.transcripts.lines import decode_line

from .chain import ChainFile
from .records import Event, Goal, Record, TurnContext, decode

_TURN_ENDS = ("task_complete", "turn_aborted")


def open_goal(file: ChainFile) -> Goal | None:
    event = _last(file, "thread_goal_updated")[1]
    goal = event.goal if isinstance(event, Event) else None
    return goal if goal and goal.status != "complete" else None


def attendance(file: ChainFile) -> Attendance:
    """Whether Codex itself would wait for the person now."""
    start = _last(file, "task_started")[1]
    trigger = start.turn_attribution.turn_trigger if isinstance(start, Event) and start.turn_attribution else None
    if trigger == "exec" or (trigger in (None, "goal") and file.chain.thread.source == "exec"):
        return Attendance.HEADLESS
    turn = _last(file, "turn_context")[1]
    asks = (
        isinstance(turn, TurnContext) and turn.approval_policy != "never" and turn.approvals_reviewer in (None, "user")
    )
    return Attendance.ASKS if asks else Attendance.AUTO


def turn_has_items(file: ChainFile) -> bool:
    """A compaction that opens a turn comes before its prompt is stored."""
    start = _last(file, "task_started")[0]
    return any(record.type == "response_item" for _, record in _records_from(file, start))


def landing(file: ChainFile, position: int) -> Landing | None:
    """Codex stores the reply that holds its summary first, and that is no part of the old context."""
    for end, record in _records_from(file, position):
        if record.type == "compacted":
            return Landing(position, end)
        if _kind(record) in _TURN_ENDS:
            return Landing(position, position)
    return None


def _last(file: ChainFile, kind: str) -> tuple[int, Event | TurnContext | None]:
    """The position and payload of the last record or event of this kind."""
    position = file.end
    while (found := file.rfind(f'"{kind}"'.encode(), position)) >= 0:
        position, line = file.line_at(found)
        for _, _, record in decode_line(decode, position, line)[0]:
            if _kind(record) == kind:
                return position, record.payload
    return 0, None


def _records_from(file: ChainFile, start: int) -> Iterator[tuple[int, Record]]:
    """Each with the position just past its line."""
    for offset, line in file.forward(start, file.end):
        yield from ((offset + len(line), record) for _, _, record in decode_line(decode, offset, line)[0])


def _kind(record: Record) -> str:
    return record.payload.type if isinstance(record.payload, Event) else record.type
