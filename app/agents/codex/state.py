"""What a thread's latest records say about how it runs."""

from collections.abc import Callable

from ctxvet.transcripts.lines import LineFile, decode_line

from .records import Event, Goal, Record, decode


def last_record(file: LineFile, mark: bytes, is_wanted: Callable[[Record], bool]) -> Record | None:
    """`mark` stands in every such record, so that the others need not be decoded."""
    end = file.end
    while (found := file.rfind(mark, end)) >= 0:
        end, line = file.line_at(found)
        for _, _, record in decode_line(decode, end, line)[0]:
            if is_wanted(record):
                return record
    return None


def last_event(file: LineFile, kind: str) -> Event | None:
    def is_wanted(record: Record) -> bool:
        return isinstance(record.payload, Event) and record.payload.type == kind

    record = last_record(file, f'"{kind}"'.encode(), is_wanted)
    return record.payload if record else None


def open_goal(file: LineFile) -> Goal | None:
    event = last_event(file, "thread_goal_updated")
    return event.goal if event and event.goal and event.goal.status != "complete" else None
