"""The pane that explains the row under the cursor, and shows its content."""

from collections.abc import Callable, Sequence

from textual.timer import Timer

from ctxvet.screens.base import Page
from ctxvet.session.items import ReadBody
from ctxvet.text import one_line, plural
from ctxvet.views.content import rendered
from ctxvet.views.inspector.outline import Row, heading
from ctxvet.widgets.lines import Line, wrap
from ctxvet.widgets.rows import Rows

_DWELL = 0.06  # The content is read after so many seconds on a row, so that a held key only moves the cursor.
_WIDEST_TEXT = 140


class DetailPane(Rows):
    """Reads and lays out content in a worker."""

    def __init__(self, page: Page, read_body: ReadBody, about: Callable[[Row], Sequence[Line]]) -> None:
        super().__init__("detail", "Detail", cursor=False)
        self.add_class("pager")
        self._page, self._read_body, self._about = page, read_body, about
        self._wanted: tuple[Row | None, str] = (None, "")
        self._shown: tuple[object, ...] = ()
        self._subject: tuple[object, ...] = ()
        self._dwell: Timer | None = None

    @property
    def is_due(self) -> bool:
        return self._dwell is not None

    def present(self, row: Row | None, sought: str) -> None:
        is_same_row = row and self._wanted[0] and row.key == self._wanted[0].key
        self._wanted = (row, sought)
        if self._dwell and not is_same_row:
            self._dwell.stop()
        if not (self._dwell and is_same_row):
            self._dwell = self.set_timer(_DWELL, self._load)

    def on_resize(self) -> None:
        self.present(*self._wanted)

    def _load(self) -> None:
        self._dwell = None
        (row, sought), width = self._wanted, min(self.row_width, _WIDEST_TEXT)
        about = self._about(row) if row else ()
        subject = (row and row.key, row and row.item, sought)
        if width < 1 or (subject, about, width) == self._shown:
            return
        self._shown = (subject, about, width)
        notes = [wrapped for line in about for wrapped in wrap(line, width)]

        def show(found: tuple[list[Line], int]) -> None:
            lines, top = found
            self.set_title(one_line(row.title, 100) if row and row.title else "Detail")
            # Newer figures for the same row leave the person's scrolling alone.
            self.show_lines(notes + lines, None if subject == self._subject else top and top + len(notes))
            self._subject = subject

        if row and row.item:
            self._page.background(
                "detail",
                lambda: self._content(row, width, sought),
                show,
                lambda why: show(([[(one_line(why), "warn")]], 0)),
            )
        else:
            self._page.cancel("detail")
            show(([], 0))

    def _content(self, row: Row, width: int, sought: str) -> tuple[list[Line], int]:
        """Returns the lines and the row to show at the top. A row that seeks a text starts close above it."""
        assert row.item
        body = (row.read_body or self._read_body)(row.item)
        lines, top = rendered(row.item, body, width, row.sought or sought)
        if row.sought:
            title = f"The text, less {plural(top, 'line')} above" if top else "The text"
            return [heading(title).draw(width), *lines[top:]], 0
        return lines, top
