"""Applies an approved plan to the conversation as the client holds it at this moment."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxvet.agents.claude_code.gate.landing import await_row, is_attachment
from ctxvet.agents.claude_code.gate.messages import client_messages, record_of
from ctxvet.agents.claude_code.gate.protocol import Message, Row
from ctxvet.compaction.apply import apply
from ctxvet.compaction.cut import StaleCutError
from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Body, Item, Kind
from ctxvet.store.mailbox import Order
from ctxvet.workflow.compact.approval import archive_and_lay_out, settle_draft, with_result
from ctxvet.workflow.sessions.open_session import OpenSession


def hand_over(opened: OpenSession, order: Order, rows: Sequence[Row]) -> list[int | Message]:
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
        return f"[attached: {pictures[-1].path}]"

    messages = client_messages(rows, [entry.item for entry in entries], parts, opened.body, keep_media)
    end = opened.transcript.end
    workspace.events.record(replace(with_result(event, result, artifacts), source_end=end, target_end=end))
    if order.plan.checkpoint:
        settle_draft(opened, order.plan.checkpoint.text)
    return messages


def move_pins(opened: OpenSession) -> None:
    """The client gives every message that it keeps a new id, and a pin must follow its message."""
    pins, session = opened.notes.pins(), opened.snapshot.session
    earlier = opened.transcript.earlier(session, sized=False) if pins else None
    if earlier:
        copies = {_likeness(item): item.id for item in session.items}
        moved = {item.id: copies.get(_likeness(item), item.id) for item in earlier.items}
        opened.notes.save_pins({moved.get(id, id): text for id, text in pins.items()})


def _likeness(item: Item) -> tuple[Kind, str, int]:
    return item.kind, item.tool_use_id, item.checksum


def _held_entries(opened: OpenSession, rows: Sequence[Row]) -> Sequence[Entry]:
    """The transcript's context, less what a rewind took: a rewind is written down only later."""
    if rows:
        await_row(opened.path, rows[-1].handle)
    entries = opened.refresh().entries
    handles = {row.handle for row in rows}
    held = [index for index, entry in enumerate(entries) if record_of(entry.item) in handles]
    if not held:
        raise StaleCutError
    for index in range(held[-1] + 1, len(entries)):
        item = entries[index].item
        if item.reply or (item.kind is Kind.USER and not is_attachment(opened.path, item)):
            return entries[:index]
    return entries
