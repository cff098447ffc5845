"""A PDF's number of pages, which is what its size in tokens goes by."""

import binascii
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

_PAGE = re.compile(rb"/Type\s{0,8}/Page\b")
_PACKED_OBJECTS = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)
_LARGEST_PACK, _MOST_PACKS = 2**19, 200


def page_count(base64: str) -> int:
    """At least 1, also where the file is damaged or encrypted."""
    try:
        data = binascii.a2b_base64(base64)
    except ValueError:
        return 1
    return sum(len(_PAGE.findall(objects)) for objects in _objects(data)) or 1


def _objects(data: bytes) -> Iterator[bytes]:
    yield data
    for _, pack in zip(range(_MOST_PACKS), _PACKED_OBJECTS.finditer(data), strict=False):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(data[pack.end() : pack.end() + _LARGEST_PACK], _LARGEST_PACK)
