"""Content that a context holds more than once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ctxvet.session.items import Kind
from ctxvet.session.tools import ALL_LINES, Role

from .entries import Entry

_SMALLEST = 100
_TOKENS_PER_LINE = 12  # to tell how far a read without a limit went


class Duplicate(Struct, frozen=True):
    """The same text several times, or reads of one file that overlap."""

    entries: tuple[Entry, ...]
    repeated_tokens: int  # what a later entry holds again


def duplicates(entries: Sequence[Entry]) -> list[Duplicate]:
    """Returns them with the most wasteful first."""
    reads: dict[str, list[Entry]] = defaultdict(list)
    texts: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        item = entry.item
        if entry.tokens < _SMALLEST or not item.recorded or item.opaque or item.cleared:
            continue
        if item.kind is Kind.TOOL_RESULT and item.tool.role is Role.READ and item.path:
            reads[item.path].append(entry)
        else:
            texts[item.checksum].append(entry)
    found = [_same_text(group) for group in texts.values() if len(group) > 1]
    found += [duplicate for group in reads.values() if len(group) > 1 for duplicate in _overlapping_reads(group)]
    return sorted(found, key=lambda duplicate: -duplicate.repeated_tokens)


def _same_text(group: list[Entry]) -> Duplicate:
    return Duplicate(tuple(group), sum(entry.tokens for entry in group[:-1]))


def _overlapping_reads(reads: list[Entry]) -> Iterator[Duplicate]:
    """Yields each run of reads whose lines overlap. Reading on in a file repeats nothing."""
    runs: list[dict[str, int]] = []  # the tokens that each read repeats, by its id
    reach = 0
    for entry in sorted(reads, key=lambda entry: (entry.item.tool.line_range.start, -entry.tokens)):
        asked = entry.item.tool.line_range
        if asked.start >= reach:
            runs.append({})
        is_open_ended = asked.stop == ALL_LINES.stop
        length = max(entry.tokens // _TOKENS_PER_LINE if is_open_ended else len(asked), 1)
        overlap = min(max(reach - asked.start, 0), length)
        runs[-1][entry.item.id] = entry.tokens * overlap // length
        reach = max(reach, asked.stop)
    for run in runs:
        if len(run) > 1:
            yield Duplicate(tuple(entry for entry in reads if entry.item.id in run), sum(run.values()))
