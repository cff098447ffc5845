"""The inspector's small exchanges with the person: a filter, a query, a call, a sample, the clipboard."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from ctxvet.ledger.entries import Ledger
from ctxvet.screens.base import Page
from ctxvet.session.context import History
from ctxvet.text import one_line, short
from ctxvet.views.content import copyable
from ctxvet.views.inspector.outline import Row
from ctxvet.views.items import tool_name
from ctxvet.views.overview import layer_name
from ctxvet.widgets.lines import Line
from ctxvet.workflow.sessions.open_session import OpenSession

if TYPE_CHECKING:
    from ctxvet.workflow.sessions.demo import Demo


def ask_for_filter(page: Page, ledger: Ledger, then: Callable[..., object]) -> None:
    """`then` takes a `layer` and a `tool`."""
    from ctxvet.screens.dialogs import Choose

    sizes: Counter[str] = Counter()
    for entry in ledger.entries:
        sizes[entry.item.tool.name] += entry.tokens
    tools = {tool: size for tool, size in sizes.most_common() if tool}
    filters = [(None, ""), *((layer, "") for layer in ledger.layers), *((None, tool) for tool in tools)]
    options: list[Line] = [[("everything", "")]]
    options += [_option("layer", size, layer_name(layer)) for layer, size in ledger.layers.items()]
    options += [_option("tool", size, one_line(tool_name(tool), 50)) for tool, size in tools.items()]

    def chosen(index: int | None) -> None:
        if index is not None:
            then(layer=filters[index][0], tool=filters[index][1])

    page.ask(Choose("Show only", options), chosen)


def _option(kind: str, tokens: int, name: str) -> Line:
    return [(f"{kind:<6}{'~' + short(tokens):>7}  ", "muted"), (name, "")]


def ask_for_query(page: Page, last: str, then: Callable[[str], object]) -> Awaitable[None]:
    """Await it, so that what is typed ahead goes into the prompt."""
    from ctxvet.screens.dialogs import Prompt

    prompt = Prompt("Search the full text of the whole session", last, 'words, or "words in a row"')
    return page.ask(prompt, lambda query: query and query.strip() and then(query.strip()))


def ask_for_call(page: Page, history: History | None, then: Callable[[str], object]) -> Awaitable[None]:
    from ctxvet.screens.dialogs import Prompt

    prompt = Prompt("Go to call", hint=f"1 to {len(history.calls):,}" if history else "")
    return page.ask(prompt, lambda text: text and then(text))


def ask_for_sample(page: Page, demo: "Demo") -> None:
    from ctxvet.sample_sessions import NAMES
    from ctxvet.screens.dialogs import Choose

    options = [(name, live) for live in (False, True) for name in NAMES]

    def chosen(index: int | None) -> None:
        if index is not None:
            page.inspect(demo.open(*options[index]), demo)

    lines = [[(name, ""), ("  played as a growing file" * live, "muted")] for name, live in options]
    page.ask(Choose("Synthetic samples", lines), chosen)


def copy(page: Page, opened: OpenSession, rows: Sequence[Row]) -> None:
    """The content of the rows' items; of a row that has none, what the detail says of it."""

    def text_of(row: Row) -> str:
        texts = [copyable(item, (row.read_body or opened.body)(item)) for item in row.items]
        return "\n\n".join(texts) or "\n".join([row.title, *("".join(run for run, _ in line) for line in row.about)])

    if chosen := [row for row in rows if row.key]:
        page.background("copy", lambda: "\n\n".join(map(text_of, chosen)), page.copy)
