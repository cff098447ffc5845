"""A session's whole conversation as text, across its compactions."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from ctxvet.session.items import Item, Kind
from ctxvet.text import printable, without_colours
from ctxvet.workflow.sessions.open_session import OpenSession

_LONGEST_OUTPUT = 20_000  # characters
_UNSHOWN = (Kind.PREFIX, Kind.THINKING, Kind.UNEXPLAINED)
_ALWAYS_WHOLE = (Kind.USER, Kind.ASSISTANT, Kind.SUMMARY)


class Message(Struct, frozen=True):
    item: Item
    heading: str
    text: str
    omitted: int  # characters cut from the end of a long output


def conversation(opened: OpenSession, mask: Callable[[str], str]) -> Iterator[Message]:
    """Oldest first. `mask` sees each text whole, since a cut could split what it looks for."""
    shown: set[str] = set()
    for session in reversed(list(opened.contexts(sized=False))):
        for item in session.items:
            if item.recorded and not item.standing and item.kind not in _UNSHOWN and item.id not in shown:
                shown.add(item.id)
                yield _message(opened, item, mask)


def _message(opened: OpenSession, item: Item, mask: Callable[[str], str]) -> Message:
    body = opened.body(item)
    text = mask(printable(without_colours(body.words if item.kind is Kind.USER else body.text)))
    text = text or ("[a picture or document]" if body.media else "")
    kept = text if item.kind in _ALWAYS_WHOLE else text[:_LONGEST_OUTPUT]
    heading = mask(body.details.target or item.path or item.name)
    return Message(item, heading, kept, len(text) - len(kept))
