"""Short names by which an item is found again after it has left the context.

They are made from what every copy of the item shares, so they outlast compactions, approvals and new record ids.
Sessions hold them, so the way that they are made cannot change.
"""

import hashlib
import re
from base64 import b32encode

from ctxvet.session.items import Item, Kind

from .plan import Recall

ARGUMENTS = ".in"  # after a result's reference, this names its call
TAG_LENGTH = 2
REFERENCE = re.compile(rf"[a-z2-7]{{8}}(?:{re.escape(ARGUMENTS)})?")


def lineage_key(lineage: str) -> str:
    """Names a lineage in a command. Its first letters open each of its references."""
    return _letters(lineage, 8)


def reference(item: Item, lineage: str) -> str:
    return lineage_key(lineage)[:TAG_LENGTH] + item_key(item)


def item_key(item: Item) -> str:
    """Returns the part of a reference that names the item within its lineage."""
    if item.kind not in (Kind.TOOL_USE, Kind.TOOL_RESULT):
        return _letters(str(item.checksum), 6)
    # Some gateways give every call the same id.
    key = _letters(f"{item.tool_use_id}:{item.tool.request}", 6)
    return key + ARGUMENTS if item.kind is Kind.TOOL_USE else key


def _letters(text: str, length: int) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return b32encode(digest[:5]).decode().lower()[:length]


def how_to_recall(recall: Recall | None) -> str:
    if recall is None:
        return ""
    search = f"{recall.command} search WORDS --lineage {lineage_key(recall.lineage)}"
    return (
        "\nAll that was taken out can be recalled: use ctxvet's recall tool if you have it, "
        f"or run `{search}` and `{recall.command} show REF`."
    )
