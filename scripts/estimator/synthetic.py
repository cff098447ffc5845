"""Text that agents read all day and packages lack: listings, logs, hashes, rules and symbols."""

import json
import string
import unicodedata
import uuid
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from random import Random

_SYMBOLS = "→←↑↓✓✔✗✘•·…—–─│├└┌┐┘═║━█░●○▶⚠×≥≤✅❌🎉🚀📦🔍💡📝🔧✨"


def as_tool_output(path: str, lines: list[str], random: Random) -> str:
    """The lines of a file as a read, a search, a diff, a JSON string or themselves."""
    numbered = list(enumerate(lines, random.choice([1, 1, random.randrange(1500)])))
    path = "/".join(path.split("/")[-random.randint(1, 5) :])
    style = random.random()
    if style < 0.20:
        lines = [f"{number}\t{line}" for number, line in numbered]
    elif style < 0.28:
        lines = [f"{number:6}→{line}" for number, line in numbered]
    elif style < 0.31:
        lines = [f"{number:6}\t{line}" for number, line in numbered]
    elif style < 0.36:
        lines = [f"{number}{random.choice(':--')}{line}" for number, line in numbered]
    elif style < 0.42:
        lines = [f"{path}:{number}:{line}" for number, line in numbered[::5]]
    elif style < 0.50:
        lines = [random.choice("++- ") + line for line in lines]
    elif style < 0.55:
        lines = [json.dumps({"path": path, "content": "\n".join(lines)}, separators=(",", ":"))]
    elif style < 0.56:
        lines = [line + "\r" for line in lines]
    return "\n".join([f"/{path}", *lines, ""])


def machine_output(random: Random) -> str:
    def moment() -> datetime:
        return datetime.fromtimestamp(random.randint(1_700_000_000, 1_850_000_000), UTC)

    def number() -> int:
        return random.randrange(10 ** random.randint(1, 7))

    def word() -> str:
        return random.choice(["test", "file", "build", "OK", "Error", "PASS", "FAIL", "src", "README.md"])

    def mode() -> str:
        return random.choice(["drwxr-xr-x", "-rw-r--r--", "-rwxr-xr-x", "drwx------", "-rw-rw-r--"])

    kinds: list[Callable[[], str]] = [
        lambda: f"{random.randbytes(20).hex()[: random.choice([7, 12, 40])]} {word()}",
        lambda: str(uuid.UUID(bytes=random.randbytes(16))),
        lambda: b64encode(random.randbytes(random.randint(12, 90))).decode(),
        lambda: f'{{"id":{number()},"time":"{moment():%Y-%m-%dT%H:%M:%S}.{random.randrange(1000):03}Z"}}',
        lambda: f"{moment():%a %b %d %H:%M:%S %Y} [{word()}] {number() / 1000}s ({random.randrange(100)}%)",
        lambda: (
            f"{mode()}{random.choice('@  ')} {random.randrange(30):2} user  staff {number():6} "
            f"{moment():%b %e %H:%M} {word()}"
        ),
        lambda: f" {word():20} | {number():4} {'+' * random.randrange(30)}{'-' * random.randrange(15)}",
        lambda: f"| {word():12} | {number():,} | `{word()}` |\n|{'-' * random.randint(3, 20)}|---|",
        lambda: random.choice([", ", " ", ",", "\t"]).join(str(number()) for _ in range(6)),
        lambda: random.choice("=-_*#.~─═━█ \t\n") * random.randint(2, 100),
        lambda: f"{' ' * random.randrange(5)}{random.choice(_SYMBOLS)} {word()} {random.choice(_SYMBOLS)}",
        lambda: f"{word()} {random.choice(_SYMBOLS)} {word()} — {word()}",
        lambda: f"{'│   ' * random.randrange(4)}{random.choice('├└')}── {word()}",
        lambda: f"\x1b[{random.choice([1, 2, 31, 32, 33, 90])}m{word()}\x1b[{random.choice([0, 22, 39])}m",
    ]
    lines = [random.choice(kinds)() for _ in range(30_000)]
    runs = [character * random.randint(30, 400) for character in string.printable * 3 + "\0" * 30]
    return "\n".join(lines + runs)


def characters(random: Random) -> str:
    """Every common ideograph, syllable, symbol and emoji, because manuals use few of them."""

    def of(encoding: str, leads: range, trails: range) -> list[str]:
        pairs = (bytes([lead, trail]).decode(encoding, "ignore") for lead in leads for trail in trails)
        return [pair for pair in pairs if len(pair) == 1 and not pair.isascii()]

    def assigned(first: int, last: int) -> list[str]:
        # Python's tables grow with each release; those of Unicode 3.2 are frozen.
        return [chr(code) for code in range(first, last) if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"]

    row = range(0xA1, 0xFF)
    alphabets = [
        # The first levels of the national standards hold the characters in everyday use.
        (of("gb2312", range(0xB0, 0xD8), row), "", 6),
        (of("big5", range(0xA4, 0xC6), range(0x40, 0xFF)), "", 2),
        (of("euc_jp", range(0xB0, 0xD0), row), "", 3),
        (of("euc_kr", range(0xB0, 0xC9), row), "", 4),
        (assigned(0x2010, 0x2C00), " ", 2),
        (assigned(0x80, 0x2000) + assigned(0x3000, 0xD7A4)[::8] + assigned(0xFE00, 0xFFFE), "", 1),
        ([*map(chr, range(0x1F300, 0x1FAFF)), *["\ufe0f", "\u200d"] * 50], "", 3),
        ([*map(chr, range(0x1F300, 0x1FAFF))], " ", 2),
        ([*map(chr, range(0x1F600, 0x1F650)), *_SYMBOLS], "", 20),
        ([*map(chr, range(0x1F600, 0x1F650)), *_SYMBOLS], " ", 10),
        ([*map(chr, range(0x10000, 0x30000, 97))], "", 1),
    ]
    lines = []
    for alphabet, separator, repeats in alphabets:
        letters = random.sample(alphabet * repeats, len(alphabet) * repeats)
        lines += [separator.join(letters[at : at + 12]) + "\nx" for at in range(0, len(letters), 12)]
    return "".join(lines)
