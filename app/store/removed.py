"""The secrets that a person has removed from a draft. Only their hashes are stored, by which they are found again."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from .files import locked, read_json, write_json

_SHORTEST_QUOTE = 8
_LINE_IN_JSON = re.compile(rb'\\n|(?:[^"\\\n]++|\\[^n\n])++')
_STRUCTURE = re.compile(rb"[A-Za-z_-]*|[0-9a-f-]{36}|.{0,7}")  # may be a record's key, type or id


class _Fingerprint(Struct, frozen=True):
    """Enough of a secret to find the places where it may stand, and to test each."""

    start: str  # its first two to four characters
    length: int  # in bytes
    sha256: str


class _Stored(Struct):
    """removed.json"""

    secrets: list[_Fingerprint]
    version: Literal[1] = 1


class RemovedSecrets:
    """Overwrites removed secrets with as many asterisks, so that positions in a file still hold."""

    def __init__(self, data: Path) -> None:
        self.path = data / "removed.json"
        self._secrets = self._read()

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def add(self, secrets: Iterable[str]) -> None:
        new = [_fingerprint(form) for secret in secrets for form in _spellings(secret)]
        with locked(self.path.parent):
            self._secrets = sorted({*self._read(), *new}, key=lambda secret: -secret.length)
            write_json(self.path, _Stored(self._secrets))

    def blank(self, text: str) -> str:
        if not self._secrets:
            return text
        return self.blank_bytes(text.encode(errors="replace")).decode()

    def found_in(self, content: bytes) -> Iterator[bytes]:
        """Yields the longest first."""
        for secret in self._secrets:
            places = (found.start() for found in re.finditer(re.escape(secret.start.encode()), content))
            candidates = (content[place : place + secret.length] for place in places)
            yield from {one for one in candidates if hashlib.sha256(one).hexdigest() == secret.sha256}

    def blank_bytes(self, content: bytes) -> bytes:
        for found in self.found_in(content):
            content = content.replace(found, b"*" * len(found))
        for secret in self._secrets:
            # A title or a quotation may have cut a long secret short, and then only its start can be checked.
            if secret.length > 2 * _SHORTEST_QUOTE:
                start = re.escape(secret.start.encode())
                cut_short = rb"%s[\w+/=.-]{%d,%d}(?=\xe2\x80\xa6)" % (start, _SHORTEST_QUOTE, secret.length)
                content = re.sub(cut_short, lambda found: b"*" * len(found[0]), content)
        return content

    def _read(self) -> list[_Fingerprint]:
        stored = read_json(self.path, _Stored)
        return stored.secrets if stored else []


def line_eraser(gone: Iterable[str], staying: Iterable[str]) -> Callable[[bytes], bytes]:
    """Returns what overwrites, in a transcript of any format, each line of the texts `gone` that none `staying` has."""

    def lines(texts: Iterable[str]) -> set[bytes]:
        forms = (form.encode(errors="replace") for text in texts for form in _spellings(text))
        return {line for form in forms for line in _LINE_IN_JSON.findall(form)}

    doomed = {line for line in lines(gone) - lines(staying) if not _STRUCTURE.fullmatch(line)}
    return partial(_LINE_IN_JSON.sub, lambda line: b"*" * len(line[0]) if line[0] in doomed else line[0])


def _spellings(text: str) -> set[str]:
    """Returns the text as it is, and as JSON writers escape it."""
    return {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}


def _fingerprint(secret: str) -> _Fingerprint:
    content = secret.encode()
    return _Fingerprint(secret[: min(len(secret) // 4, 4)], len(content), hashlib.sha256(content).hexdigest())
