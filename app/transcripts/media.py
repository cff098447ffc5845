"""The size of an image in pixels and of a PDF in pages, which is what their tokens go by."""

import binascii
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

_HEADER_CHARS = 400_000  # a JPEG's size comes after its thumbnail and colour profile
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PAGE = re.compile(rb"/Type\s{0,8}/Page\b")
_PACKED_OBJECTS = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)
_LARGEST_PACK, _MOST_PACKS = 2**19, 200


def pixel_size(base64: str) -> tuple[int, int] | None:
    """Returns the width and the height of an image of one of the four types that the API accepts."""
    try:
        return _size(binascii.a2b_base64(base64[:_HEADER_CHARS]))
    except (ValueError, IndexError, struct.error):
        return None


def _size(data: bytes) -> tuple[int, int] | None:
    if data.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8"):
        at = 2
        while data[at + 1] not in _JPEG_FRAMES:
            at += 2 + struct.unpack_from(">H", data, at + 2)[0]
        height, width = struct.unpack_from(">HH", data, at + 5)
        return width, height
    if data[8:16] == b"WEBPVP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[8:16] == b"WEBPVP8L":
        bits = int.from_bytes(data[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if data[8:16] == b"WEBPVP8 ":
        width, height = struct.unpack_from("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    return None


def page_count(base64: str) -> int:
    """Returns at least 1, also where the file is damaged or encrypted."""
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
