"""Applies an approved plan to the conversation as the client holds it at this moment."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from ..compaction.apply import apply
from ..compaction.cut import StaleCutError
from ..errors import CtxvetError
from ..gate.landing import is_attachment
from ..gate.mailbox import Order
from ..gate.messages import client_messages, record_of
from ..gate.protocol import Message, Row
from ..ledger.entries import Entry
from ..session import marks
from ..session.items import Body, Kind
from .approval import archive_and_lay_out, with_result
from .opened import Opened

# The client writes its transcript a moment after the fact.
_FLUSH_SECONDS, _FLUSH_STEP = 0.4, 0.05


def hand_over(opened: Opened, order: Order, rows: Sequence[Row]) -> list[int | Message]:
    workspace = opened.workspace
    event = workspace.events.get(order.event)
    if event is None or order.plan is None:
        raise CtxvetError("its event is not in the log")
    entries = _held_entries(opened, rows)
    if set(order.needs) - {entry.item.id for entry in entries}:
        raise StaleCutError
    result = apply(entries, order.plan, opened.snapshot.family)
    parts, artifacts = archive_and_lay_out(opened, result)

    def keep_media(body: Body) -> str:
        pictures = workspace.archive.put_body("image", Body("", media=body.media))
        artifacts.extend(pictures)
        return f"[A picture was here]{marks.ARCHIVED}{pictures[-1].path}"

    messages = client_messages(rows, [entry.item for entry in entries], parts, opened.body, keep_media)
    end = opened.transcript.end
    workspace.events.record(replace(with_result(event, result, artifacts), source_end=end, target_end=end))
    return messages


def _held_entries(opened: Opened, rows: Sequence[Row]) -> Sequence[Entry]:
    """The transcript's context, less what a rewind took: a rewind is written down only later."""
    for _ in range(round(_FLUSH_SECONDS / _FLUSH_STEP)):
        entries = opened.refresh().entries
        if not rows or any(record_of(entry.item) == rows[-1].handle for entry in reversed(entries)):
            break
        time.sleep(_FLUSH_STEP)
    handles = {row.handle for row in rows}
    held = [index for index, entry in enumerate(entries) if record_of(entry.item) in handles]
    if not held:
        raise StaleCutError
    for index in range(held[-1] + 1, len(entries)):
        item = entries[index].item
        if item.reply or (item.kind is Kind.USER and not is_attachment(opened.path, item)):
            return entries[:index]
    return entries
