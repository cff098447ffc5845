"""Every token by its source, largest first. A source leads to its messages."""

from collections.abc import Callable, Sequence

from ctxvet.ledger.entries import by_layer
from ctxvet.ledger.sources import Source, SourceKind, SourceTotal
from ctxvet.text import plural, short
from ctxvet.views.overview import layer_hue, layer_key, layer_name, name_of
from ctxvet.widgets.lines import Line, cut_at_start

from .messages import MessageRows
from .outline import LazyRows, Listing, Row, RowList, ranked

_KIND_NAMES = {SourceKind.MCP_SERVER: "MCP server", SourceKind.MEMORY_FILE: "memory file", SourceKind.OTHER: ""}


def source_label(source: Source, cwd: str) -> Callable[[int], Line]:
    """Returns the drawing of a source's name, with its kind where that fits. A long path loses its start."""

    def draw(width: int) -> Line:
        name = name_of(source, cwd)
        kind = _KIND_NAMES.get(source.kind, source.kind)
        if source.kind in (SourceKind.FILE, SourceKind.MEMORY_FILE):
            name = cut_at_start(name, width - 2)
        if len(name) + len(kind) + 4 > width:
            kind = ""
        return [layer_key(source.layer), (f" {name}", ""), (kind and f"  {kind}", "muted")]

    return draw


def key_of(source: Source) -> str:
    return f"{source.kind}:{source.name}"


def sources_listing(totals: Sequence[SourceTotal], messages: MessageRows) -> Listing:
    whole = sum(total.tokens for total in totals)
    cwd = messages.snapshot.session.cwd

    def make(index: int) -> Row:
        total = totals[index]
        source, label = total.source, source_label(total.source, cwd)
        hue = layer_hue(source.layer)
        draw = ranked(label, f"~{short(total.tokens)}", total.tokens / whole, totals[0].tokens / whole, hue)
        return Row(draw, key_of(source), name_of(source, cwd), _about(total), children=lambda: entries(total))

    def entries(total: SourceTotal) -> RowList:
        largest_first = sorted(total.entries, key=lambda entry: -entry.tokens)
        return messages.rows(largest_first, largest_first[0].tokens)

    rows = LazyRows(len(totals), make, lambda index: key_of(totals[index].source))
    return Listing("Sources", rows, "No messages yet.")


def _about(total: SourceTotal) -> list[Line]:
    size = [(f"~{total.tokens:,} tokens", "bold"), (f" in {plural(len(total.entries), 'message')}", "")]
    layers = by_layer(total.entries)
    if sum(layers.values()) != total.tokens:
        return [size, [("It is only a part of its messages, which are listed with their whole size.", "muted")]]
    parts = ", ".join(f"{layer_name(layer)} ~{short(tokens)}" for layer, tokens in layers.items())
    return [size, [(parts, "muted")]] if len(layers) > 1 else [size]
