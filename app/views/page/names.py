"""What of a transcript's text and names goes on the page."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from ctxvet.ledger.sources import IDENTIFIER, Source, SourceKind, source_name
from ctxvet.session.context import History
from ctxvet.text import one_line
from ctxvet.views.overview import name_of
from ctxvet.workflow.explain.conversation import PageMessage, conversation
from ctxvet.workflow.sessions.open_session import OpenSession

# These name a part of the client or its set-up, and say nothing of the work.
_HARMLESS_KINDS = (SourceKind.TOOL, SourceKind.MCP_SERVER, SourceKind.NOTICE)
_EXTENSION = re.compile(r"\.[a-z]{1,5}", re.ASCII)


class PageText:
    """Masks the text of a page, and counts the secrets. On a page without text it numbers the sources."""

    def __init__(self, opened: OpenSession, is_shown: bool) -> None:
        self._opened, self.is_shown = opened, is_shown
        self.secrets = 0
        self._numbered: dict[tuple[SourceKind, str], str] = {}
        self._counts: Counter[SourceKind] = Counter()

    def mask(self, text: str) -> str:
        return self._opened.workspace.mask(text).text

    def messages(self, history: History) -> Iterator[PageMessage]:
        for message in conversation(self._opened, history):
            self.secrets += message.masked
            yield message

    def name(self, source: Source) -> str:
        """Returns the source's own name, or one like `file 1 (.py)` that is the same wherever it comes up."""
        if source.kind is SourceKind.OTHER:
            return name_of(source, "")
        if self.is_shown or (source.kind in _HARMLESS_KINDS and IDENTIFIER.fullmatch(source.name)):
            return one_line(self.mask(source_name(source, self._opened.snapshot.session.cwd)))
        key = source.kind, source.name
        if key not in self._numbered:
            self._counts[source.kind] += 1
            suffix = PurePath(source.name).suffix
            file_type = f" ({suffix})" if source.kind is SourceKind.FILE and _EXTENSION.fullmatch(suffix) else ""
            self._numbered[key] = f"{source.kind.replace('_', ' ')} {self._counts[source.kind]}{file_type}"
        return self._numbered[key]
