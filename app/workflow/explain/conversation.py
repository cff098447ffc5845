"""A session's whole conversation as masked text, across its compactions, for the exported page."""

from collections.abc import Iterator

import zstandard
from msgspec import Struct

from ctxvet.session.context import History, Session
from ctxvet.session.items import Item, Kind, Layer
from ctxvet.session.tools import CallOutcome
from ctxvet.text import one_line, printable, without_colours
from ctxvet.workflow.index.encoding import decode, encode
from ctxvet.workflow.index.growth import ContextAnalysis, EndedContexts
from ctxvet.workflow.sessions.open_session import OpenSession

_LONGEST_OUTPUT, _LONGEST_HEADING = 20_000, 110  # characters
_UNSHOWN = (Kind.PREFIX, Kind.THINKING, Kind.UNEXPLAINED)
_ALWAYS_WHOLE = (Kind.USER, Kind.ASSISTANT, Kind.SUMMARY)


class PageMessage(Struct, frozen=True, array_like=True, gc=False):
    """One item, with its text."""

    id: str
    kind: Kind
    layer: Layer
    label: str
    heading: str
    text: str
    omitted: int  # characters cut from the end of a long output
    masked: int  # how many secrets


def conversation(opened: OpenSession, history: History) -> Iterator[PageMessage]:
    """Yields the messages, oldest first. Those of a long session's earlier contexts are kept in the index."""
    live = opened.snapshot.session
    ended = EndedContexts(opened, ContextAnalysis("conversation", bytes, _packed, sized=False))
    shown: set[str] = set()
    for packed in (*ended.leading_to(live, history, None), _packed(opened, live, None)):
        for message in decode(zstandard.decompress(packed), list[PageMessage]):
            if message.id not in shown:
                shown.add(message.id)
                yield message


def _packed(opened: OpenSession, context: Session, _: None) -> bytes:
    items = (item for item in context.items if item.recorded and not item.standing and item.kind not in _UNSHOWN)
    return zstandard.compress(encode([_message(opened, item) for item in items]))


def _message(opened: OpenSession, item: Item) -> PageMessage:
    """Each text is masked whole, since a cut could split a secret."""
    body, mask = opened.body(item), opened.workspace.mask
    masked = mask(printable(without_colours(body.words or body.text if item.kind is Kind.USER else body.text)))
    text = masked.text or ("[a picture or document]" if body.media else "")
    kept = text if item.kind in _ALWAYS_WHOLE else text[:_LONGEST_OUTPUT]
    heading = one_line(mask(body.details.target or item.path or item.name).text, _LONGEST_HEADING)
    return PageMessage(item.id, item.kind, item.layer, _label(item), heading, kept, len(text) - len(kept), masked.count)


def _label(item: Item) -> str:
    if item.kind is Kind.USER:
        return "The person" if item.typed else "Another agent or program"
    label = item.tool.name or item.kind.value
    if item.kind is not Kind.TOOL_RESULT:
        return label
    return f"{label} result" if item.tool.outcome is CallOutcome.OK else f"{label} result, {item.tool.outcome}"
