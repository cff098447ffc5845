"""Text files that the person attached. The client stores them as base64, which hides a secret from a search."""

import base64
from collections.abc import Callable

from ctxvet.transcripts.fields import Fields, string, tables

from .fields import note_of, with_note

AS_TEXT = ("text/plain", "application/x-directory")
_PLAIN = "plain"  # stands for `data` in a copy that ctxvet keeps


def text_of(file: Fields) -> str:
    try:
        return base64.b64decode(string(file, "data")).decode(errors="replace")
    except ValueError:
        return ""


def with_text(file: Fields, text: str) -> Fields:
    return file | {"data": base64.b64encode(text.encode()).decode()}


def name_of(file: Fields) -> str:
    return string(file, "name") or string(file, "source", "uri") or "inline attachment"


def in_plain(file: Fields) -> Fields:
    return file | {"data": "", _PLAIN: text_of(file)}


def from_plain(file: Fields) -> Fields:
    if _PLAIN not in file:
        return file
    return with_text({key: value for key, value in file.items() if key != _PLAIN}, string(file, _PLAIN))


def changed(message: Fields, change: Callable[[Fields], Fields]) -> Fields:
    """Returns the message with `change` applied to each of its text files, also in the messages that it holds."""
    if files := tables(message, "files"):
        return message | {"files": [change(file) if file.get("mime") in AS_TEXT else file for file in files]}
    if inner := tables(note_of(message), "messages"):
        return with_note(message, messages=[changed(each, change) for each in inner])
    return message
