"""What every view is made of: rows that explain themselves, and lead somewhere."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, Generic, TypeVar

from msgspec import Struct

from ctxvet.ledger.entries import Entry
from ctxvet.session.items import Item, Layer, ReadBody
from ctxvet.widgets.lines import Line, bar, spread, width_of

Value = TypeVar("Value")


class View(StrEnum):
    """What the main list shows."""

    MESSAGES = "messages"
    SOURCES = "sources"
    CONVERSATION = "conversation"
    COST = "cost"
    COMPACTIONS = "compactions"
    SEARCH = "search"


class Place(Struct, frozen=True, kw_only=True):
    """Somewhere in a session that the inspector can show."""

    view: View = View.MESSAGES
    call: int | None = None  # show this call's request instead of the present; with `item`, only if that has left
    item: str = ""  # the id of the item to put the cursor on
    trail: tuple[str, ...] = ()  # the keys of the rows to drill into
    row: str = ""  # the key of the row to put the cursor on there
    query: str = ""  # what the search view looks for, and what the detail opens at


class Action(Struct, frozen=True):
    """One of the inspector's actions, by name."""

    name: str


class Weight(Struct, frozen=True):
    """A row's block on the map."""

    size: int
    name: str
    hue: str


Target = Place | Action | Layer  # a layer filters the messages


class Row(Struct, frozen=True):
    """One row of an outline. The cursor passes over a row without a key."""

    draw: Callable[[int], Line]
    key: str = ""  # the same from one moment of the session to the next
    title: str = ""
    about: Sequence[Line] = ()  # for the detail pane, ahead of the items
    items: Sequence[Item] = ()  # whose content the detail pane shows
    read_body: ReadBody | None = None  # where they are not of this session, but of one that it continues
    sought: str = ""  # the content opens at this
    entry: Entry | None = None  # where the row is a message of the context that is shown
    children: "Callable[[], RowList] | None" = None
    target: Target | None = None
    call: int = 0  # where it is on the timeline
    weight: Weight | None = None


class LazyRows(Generic[Value]):
    """RowList that are made when they are looked at, so that a list of any length costs nothing to set up."""

    def __init__(self, values: Sequence[Value], make: Callable[[Value], Row], key: Callable[[Value], str]) -> None:
        self.values, self._make, self._key = values, make, key

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> Row:
        return self._make(self.values[index])

    def __iter__(self) -> Iterator[Row]:
        return map(self._make, self.values)

    def keys(self) -> Iterator[str]:
        return map(self._key, self.values)


RowList = Sequence[Row] | LazyRows[Any]


class Outline(Struct, frozen=True):
    """One level of a view."""

    title: str
    rows: RowList = ()
    empty: str = ""  # shown in place of no rows
    trail: tuple[str, ...] = ()  # the keys of the rows that lead to it


def index_of(rows: RowList, key: str) -> int | None:
    keys = rows.keys() if isinstance(rows, LazyRows) else (row.key for row in rows)
    return next((index for index, found in enumerate(keys) if found == key), None) if key else None


def descend(outline: Outline, trail: Iterable[str]) -> Outline:
    """As far as the trail still leads: the session may have changed."""
    for key in trail:
        index = index_of(outline.rows, key)
        row = None if index is None else outline.rows[index]
        if not (row and row.children):
            break
        outline = Outline(f"{outline.title} › {row.title}", row.children(), trail=(*outline.trail, key))
    return outline


def text_row(line: Line) -> Row:
    return Row(lambda width: line)


def heading(text: str, right: str = "") -> Row:
    rule = [(f"{text} ", "bold muted"), ("─" * 400, "faint")]
    figures = [(f" {right}", "muted")] if right else []

    def draw(width: int) -> Line:
        room = width - width_of(figures) - width_of(rule[:1])
        return [rule[0], (rule[1][0][:room], "faint"), *figures] if room > 0 else rule[:1]

    return Row(draw)


def section(title: str, rows: Sequence[Row], right: str = "") -> list[Row]:
    return [heading(title, right), *rows] if rows else []


def first_few(rows: Sequence[Row], count: int, key: str, noun: str) -> list[Row]:
    """The first rows, and one that opens all of them."""
    if len(rows) <= count + 1:
        return list(rows)
    return [*rows[:count], opener(key, f"all {len(rows):,} {noun}", lambda: rows)]


def opener(key: str, title: str, children: Callable[[], RowList]) -> Row:
    return Row(lambda width: [(f"  {title} ›", "accent")], key, title, children=children)


def ranked_line(name: Line, share: float, hue: str, figures: Line, width: int) -> Line:
    """A name, a bar where there is room for one, and figures at the right edge."""
    bar_width = width - width_of(figures) - name_width(figures, width) - 1
    drawn = [(f" {bar(min(share, 1), bar_width)}", hue)] if bar_width > 0 else []
    return spread(name, drawn + figures, width)


def name_width(figures: Line, width: int) -> int:
    """What `ranked_line` leaves for the name."""
    room = width - width_of(figures)
    return room if room < 32 else min(room * 3 // 4, 56)


def percent(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
