"""The signatures of events."""

from msgspec.structs import replace

from ctxvet.store.events import Event, EventLog


def test_an_event_that_lands_while_the_log_is_read_is_not_called_altered(tmp_path):
    log = EventLog(tmp_path)
    as_read = log.record(Event(event_type="micro_compact", source_end=451))
    log.record(replace(as_read, source_end=455))
    assert log.faults(as_read) == []
    path = log.path_of(as_read)
    path.write_text(path.read_text().replace('"source_end": 455', '"source_end": 456'))
    assert log.faults(as_read) == ["the event was altered"]
