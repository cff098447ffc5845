"""A notice of the client's that the gate had to put back as a plain message, and how it is known again."""

import json
import re

from ctxvet.session.items import Item, Topic

KEPT = "<system-reminder>[ctxvet kept]"
# The client takes a message that holds this tag for a command's output, and leaves it out of /rewind's list.
UNLISTED = "\n<local-command-stdout></local-command-stdout>"
_CLOSING = "</system-reminder>"
_FACTS = re.compile(r' (\w+) ("(?:[^"\\\n]|\\["\\]|\\u[0-9a-f]{4})*")\n')


def as_kept(item: Item, text: str) -> str:
    if text.startswith(KEPT):
        return text
    inner = text.removeprefix("<system-reminder>").removesuffix(_CLOSING).strip()
    series = f"file:{item.name}" if item.topic is Topic.ATTACHED_FILE else item.series
    return f"{KEPT} {item.topic.value} {json.dumps(series)}\n{inner}\n{_CLOSING}"


def kept_facts(text: str) -> tuple[Topic, str, str]:
    """The topic and the series of what was kept, by which it is still replaced in time, and its text."""
    found = _FACTS.match(text, len(KEPT))
    if not found or found[1] not in tuple(Topic):  # version 0.1 noted neither
        return Topic.NOTICE, "", text.removeprefix(KEPT)
    return Topic(found[1]), json.loads(found[2]), text[found.end() :]


def unlisted(text: str) -> str:
    return text.removesuffix(UNLISTED) + UNLISTED
