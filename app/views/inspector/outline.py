"""What every view is made of: rows that explain themselves, and lead somewhere."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Layer, ReadBody
from ctxvet.widgets.lines import Line, bar, width_of
from ctxvet.widgets.table import Column, column_widths, table_row

_RANKING = (
    Column("name"),
    Column("bar", 20, shown_from=70),
    Column("figure", 9, right=True),
    Column("share", 4, right=True),
)


class View(StrEnum):
    """What the main list shows."""

    MESSAGES = "messages"
    SOURCES = "sources"
    COST = "cost"
    COMPACTIONS = "compactions"
    SEARCH = "search"


class Place(Struct, frozen=True, kw_only=True):
    """Somewhere in a session that the inspector can show."""

    view: View = View.MESSAGES
    call: int | None = None  # The request of this call is shown; with `item`, only if that has left the context.
    item: str = ""  # The cursor goes to the item with this id.
    trail: tuple[str, ...] = ()  # These are the keys of the rows to open.
    query: str = ""  # The search view looks for this, and the detail opens at it.


class Row(Struct, frozen=True):
    """One row of a listing. The cursor passes over a row without a key."""

    draw: Callable[[int], Line]
    key: str = ""  # It stays the same as the session grows.
    title: str = ""
    about: Sequence[Line] = ()  # The detail pane shows this, and then the item's content.
    item: Item | None = None
    read_body: ReadBody | None = None  # It is given where the item is not of the open session.
    sought: str = ""  # The content opens at this.
    entry: Entry | None = None  # It is given where the row is a message of the context that is shown.
    children: "Callable[[], RowList] | None" = None
    target: Place | Layer | None = None  # Enter leads here. A layer filters the messages.
    action: str = ""  # Enter runs this action of the inspector.
    call: int = 0  # The timeline marks this call.
    event: str = ""  # This is the id of the approval that the row can undo.


class LazyRows(Struct, frozen=True):
    """Rows that are made when they are looked at, so that a list of any length costs nothing to set up."""

    count: int
    make: Callable[[int], Row]
    key: Callable[[int], str]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Row:
        return self.make(index)


RowList = Sequence[Row] | LazyRows


class Listing(Struct, frozen=True):
    """One level of a view."""

    title: str
    rows: RowList = ()
    empty: str = ""  # It is shown where there are no rows.
    trail: tuple[str, ...] = ()  # These are the keys of the rows that lead to it.


def index_of(rows: RowList, key: str) -> int | None:
    keys = map(rows.key, range(len(rows))) if isinstance(rows, LazyRows) else (row.key for row in rows)
    return next((index for index, found in enumerate(keys) if found == key), None) if key else None


def descend(listing: Listing, trail: Iterable[str]) -> Listing:
    """Follows the trail as far as it still leads, since the session may have changed."""
    for key in trail:
        index = index_of(listing.rows, key)
        row = None if index is None else listing.rows[index]
        if not (row and row.children):
            break
        listing = Listing(f"{listing.title} › {row.title}", row.children(), trail=(*listing.trail, key))
    return listing


def fixed(line: Line) -> Callable[[int], Line]:
    """Returns the drawing of a row that looks the same at any width."""
    return lambda width: line


def heading(text: str) -> Row:
    words = [(f"{text} ", "bold muted")]
    return Row(lambda width: [*words, ("─" * (width - width_of(words)), "faint")])


def section(title: str, rows: Sequence[Row]) -> list[Row]:
    return [heading(title), *rows] if rows else []


def opener(key: str, title: str, rows: Sequence[Row]) -> list[Row]:
    """Returns one row that leads to the rows, if there are any."""
    if not rows:
        return []
    return [Row(fixed([(f"  {title} ›", "accent")]), key, title, children=lambda: rows)]


def ranked(name: Callable[[int], Line], figure: str, share: float, largest: float, hue: str) -> Callable[[int], Line]:
    """Returns the drawing of a name with its bar, figure and share. The share `largest` fills the bar."""

    def draw(width: int) -> Line:
        name_width, bar_width, *_ = column_widths(_RANKING, width)
        percent = "<1%" if 0 < share < 0.005 else f"{share:.0%}"
        cells = [name(name_width), [(bar(share / largest, bar_width), hue)], [(figure, "")], [(percent, "muted")]]
        return table_row(_RANKING, cells, width)

    return draw
