"""The hits of a search of all sessions."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.screens.base import Page
from ctxvet.screens.dialogs import Prompt
from ctxvet.screens.panes import Block, Outline, TitleBar
from ctxvet.text import one_line, plural
from ctxvet.views.board import hit_heading, marked_line
from ctxvet.views.inspector.outline import Place, View
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import joined
from ctxvet.workflow.board.listing import title_of
from ctxvet.workflow.recall.everywhere import search_everywhere
from ctxvet.workflow.recall.search import Hit
from ctxvet.workflow.workspace import Workspace

from .reading import Progressed, inspect_at, progress_for

_FIRST_HITS = 20


class SearchScreen(Page):
    """Each hit under its session."""

    HELP_TEXT = (
        "A message is a hit if it holds every word, in any case; double quotes keep words in a row. What compactions "
        "took from a session is searched too. The closest matches come first, and of those this project's and the "
        "newest. Opening a hit shows the session at that call."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("hits.again", "slash", "Search for something else", "search"),
        bind("hits.more", "m", "Find more hits", "more"),
    ]

    def __init__(self, workspace: Workspace, query: str) -> None:
        super().__init__()
        self.workspace, self._query, self._limit = workspace, query, _FIRST_HITS
        self._hits: list[Hit] = []
        self.title_bar, self.list = TitleBar("Search"), Outline[int](title="All sessions")

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.list, KeyBar(enter="open"))

    def on_mount(self) -> None:
        if self._query.strip():
            self._search()
        else:
            self.action_again()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "more" or len(self._hits) == self._limit

    def _search(self) -> None:
        query, limit, progress = self._query, self._limit, progress_for(self)
        self._show_status("searching…")
        self.list.say("Searching…")
        self.background(
            "search", lambda: _with_blocks(search_everywhere(self.workspace, query, limit, progress), query), self._show
        )

    def on_progressed(self, message: Progressed) -> None:
        self.list.say(message.text)

    def _show(self, found: tuple[list[Hit], list[Block[int]]]) -> None:
        self._hits, blocks = found
        self.list.say("No hits. Every word must occur in one message, so try fewer words.")
        self.list.show_blocks(blocks)
        self._show_status(plural(len(self._hits), "hit"))
        self.refresh_bindings()

    def _show_status(self, status: str) -> None:
        self.title_bar.show_title([(one_line(self._query), "bold")], status=[(status, "muted")])

    def on_outline_opened(self, message: Outline.Opened) -> None:
        assert isinstance(message.subject, int)
        hit = self._hits[message.subject]
        place = Place(item=hit.item.id, call=hit.call, query=self._query)
        if hit.left_at == hit.call:  # a compaction took it before any call had held it
            place = Place(view=View.SEARCH, query=self._query)
        inspect_at(self, self.workspace, hit.found.context.source.transcript.ref, place)

    def action_again(self) -> None:
        def search(query: str | None) -> None:
            if query and query.strip():
                self._query, self._limit, self._hits = query, _FIRST_HITS, []
                self.list.show_blocks([])
                self._search()
            elif not self._query.strip():
                self.dismiss()

        self.ask(Prompt("Search all sessions", self._query, hint='words, or "a phrase"'), search)

    def action_more(self) -> None:
        self._limit *= 2
        self._search()


def _with_blocks(hits: list[Hit], query: str) -> tuple[list[Hit], list[Block[int]]]:
    return hits, list(_blocks(hits, query))[1:]


def _blocks(hits: list[Hit], query: str) -> Iterator[Block[int]]:
    for source, numbered in groupby(enumerate(hits), key=lambda pair: pair[1].found.context.source):
        session = source.session
        yield Block([])
        yield Block(
            joined([[(title_of(session), "bold")], [(one_line(PurePath(session.cwd).name), "muted")]]), [], None, 1
        )
        for number, hit in numbered:
            yield Block(hit_heading(hit), [("  ", "")], number, 1)
            yield from (Block(marked_line(line.text, query), [("    ", "")], None, 2) for line in hit.lines)
