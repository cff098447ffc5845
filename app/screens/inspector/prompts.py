"""The inspector's small exchanges with the person: a filter, a query, a call, a fix, a sample and the like."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from ctxvet.ledger.entries import Ledger
from ctxvet.sample_sessions import NAMES
from ctxvet.screens.base import Page
from ctxvet.screens.dialogs import Ask, Choose, Prompt
from ctxvet.session.context import History
from ctxvet.session.items import Item
from ctxvet.text import one_line, short
from ctxvet.views.content import copyable
from ctxvet.views.inspector.cost import fix_lines
from ctxvet.views.inspector.outline import Place, Row, View
from ctxvet.views.items import tool_name
from ctxvet.views.overview import layer_name
from ctxvet.widgets.lines import Line
from ctxvet.workflow.explain.findings import Finding
from ctxvet.workflow.sessions.demo import Demo
from ctxvet.workflow.sessions.open_session import OpenSession


def ask_for_filter(page: Page, ledger: Ledger, then: Callable[..., object]) -> None:
    """Calls `then` with a `layer` and a `tool`."""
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


def ask_for_query(page: Page, last: str, show: Callable[[Place], object]) -> Awaitable[None]:
    """Opens a prompt. Await it, so that what is typed ahead goes there."""

    def answered(query: str | None) -> None:
        if query and query.strip():
            show(Place(view=View.SEARCH, query=query.strip()))

    return page.ask(Prompt("Search the full text of the whole session", last, 'words, or "words in a row"'), answered)


def ask_for_call(page: Page, history: History | None, then: Callable[[int], object]) -> Awaitable[None]:
    def answered(text: str | None) -> None:
        digits = (text or "").lower().replace("call", "").replace(",", "").strip(" #")
        if digits.isdecimal() and len(digits) < 10:
            then(int(digits))
        elif digits:
            page.tell(f"“{one_line(digits, 30)}” is not the number of a call.")

    return page.ask(Prompt("Go to call", hint=f"1 to {len(history.calls):,}" if history else ""), answered)


def show_fix(page: Page, finding: Finding, call: int | None, show: Callable[[Place], object]) -> None:
    """Shows a finding with its fix, which one key copies. Another leads to its example, at `call`."""

    def answered(answer: str | None) -> None:
        if answer == "y":
            page.copy(finding.paste)
            page.print_on_exit(finding.paste)
        elif answer == "enter":
            show(Place(call=call or None, item=finding.item))

    example = [("enter", "show where")] if call or finding.item else []
    page.ask(Ask(finding.title, fix_lines(finding), ("y", "copy"), *example, ("escape", "close")), answered)


def ask_for_sample(page: Page, demo: Demo) -> None:
    options = [(name, live) for live in (False, True) for name in NAMES]

    def chosen(index: int | None) -> None:
        if index is not None:
            page.inspect(demo.open(*options[index]), demo)

    lines = [[(name, ""), ("  played as a growing file" * live, "muted")] for name, live in options]
    page.ask(Choose("Synthetic samples", lines), chosen)


def open_subagent(page: Page, opened: OpenSession, call: Item) -> None:
    def find() -> OpenSession | None:
        subagent = opened.subagent(call)
        return subagent if subagent and subagent.glance() else None

    def show(subagent: OpenSession | None) -> None:
        if subagent is None:
            page.tell(
                f"This subagent's transcript is not beside the session's. {page.key('inspector.zoom')} shows the call."
            )
        elif page.is_active:
            page.inspect(subagent)
            page.tell("This is the subagent's own context. Escape goes back.")

    page.background("subagent", find, show)


def copy(page: Page, opened: OpenSession, rows: Sequence[Row]) -> None:
    """Copies the content of the rows' items. Of a row that has none, it copies what the detail says."""

    def text_of(row: Row) -> str:
        if row.item:
            return copyable(row.item, (row.read_body or opened.body)(row.item))
        return "\n".join([row.title, *("".join(run for run, _ in line) for line in row.about)])

    if chosen := [row for row in rows if row.key]:
        page.background("copy", lambda: "\n\n".join(map(text_of, chosen)), page.copy)
