"""The secrets that a person has removed from a draft. Only their hashes are stored, by which they are found again."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from .files import locked, read_json, write_json

_SHORTEST_QUOTE = 8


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
        new = [_fingerprint(form) for secret in secrets for form in spellings(secret)]
        with locked(self.path.parent):
            self._secrets = list(dict.fromkeys([*self._read(), *new]))
            write_json(self.path, _Stored(self._secrets))

    def blank(self, text: str) -> str:
        if not self._secrets:
            return text
        return self.blank_bytes(text.encode(errors="replace")).decode()

    def blank_bytes(self, content: bytes) -> bytes:
        for secret in self._secrets:
            start = re.escape(secret.start.encode())
            candidates = (
                content[found.start() : found.start() + secret.length] for found in re.finditer(start, content)
            )
            matching = {one for one in candidates if hashlib.sha256(one).hexdigest() == secret.sha256}
            content = overwritten(content, matching)
            # A title or a quotation may have cut a long secret short, and then only its start can be checked.
            if secret.length > 2 * _SHORTEST_QUOTE:
                cut_short = rb"%s[\w+/=.-]{%d,%d}(?=\xe2\x80\xa6)" % (start, _SHORTEST_QUOTE, secret.length)
                content = re.sub(cut_short, lambda found: b"*" * len(found[0]), content)
        return content

    def _read(self) -> list[_Fingerprint]:
        stored = read_json(self.path, _Stored)
        return stored.secrets if stored else []


def spellings(text: str) -> set[str]:
    """Returns the text as it is, and as JSON writers escape it."""
    return {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}


def overwritten(content: bytes, parts: Iterable[bytes]) -> bytes:
    for part in sorted(parts, key=len, reverse=True):
        content = content.replace(part, b"*" * len(part))
    return content


def _fingerprint(secret: str) -> _Fingerprint:
    content = secret.encode()
    return _Fingerprint(secret[: min(len(secret) // 4, 4)], len(content), hashlib.sha256(content).hexdigest())
