"""What the page calls a source. Names come from the transcript, so a page without its text numbers them."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import PurePath

from ctxvet.ledger.sources import Source, SourceKind, source_name
from ctxvet.text import one_line
from ctxvet.views.inspector.sources import name_of

# These name a part of the client or its set-up, and say nothing of the work.
_HARMLESS_KINDS = (SourceKind.TOOL, SourceKind.MCP_SERVER, SourceKind.NOTICE)
_IDENTIFIER = re.compile(r"[\w-]{1,60}", re.ASCII)
_LONGEST_PATH = 36  # its end says the most
_EXTENSION = re.compile(r"\.[a-z]{1,5}", re.ASCII)


class NumberedNames:
    """`file 1 (.py)`, `command 2`: the same number wherever one source comes up."""

    def __init__(self) -> None:
        self._given: dict[tuple[SourceKind, str], str] = {}
        self._counts: Counter[SourceKind] = Counter()

    def __call__(self, source: Source) -> str:
        if source.kind is SourceKind.OTHER or (source.kind in _HARMLESS_KINDS and _IDENTIFIER.fullmatch(source.name)):
            return name_of(source, "")
        key = source.kind, source.name
        if key not in self._given:
            self._counts[source.kind] += 1
            self._given[key] = f"{source.kind.replace('_', ' ')} {self._counts[source.kind]}{_file_type(source)}"
        return self._given[key]


def real_names(cwd: str, mask: Callable[[str], str]) -> Callable[[Source], str]:
    def real_name(source: Source) -> str:
        name = (
            one_line(mask(source_name(source, cwd)), 1000)
            if source.kind is not SourceKind.OTHER
            else name_of(source, cwd)
        )
        is_long_path = source.kind is SourceKind.FILE and len(name) > _LONGEST_PATH
        return f"…{name[-_LONGEST_PATH:]}" if is_long_path else name

    return real_name


def _file_type(source: Source) -> str:
    suffix = PurePath(source.name).suffix
    return f" ({suffix})" if source.kind is SourceKind.FILE and _EXTENSION.fullmatch(suffix) else ""
