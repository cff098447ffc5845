"""Fills the page's template. The template escapes every value, and the page may load and run nothing."""

from collections.abc import Callable, Iterator
from importlib import metadata, resources

import jinja2

from ctxvet.ledger.models import short_name
from ctxvet.ledger.sources import Source, SourceTotal, by_source
from ctxvet.session.items import Layer
from ctxvet.text import figure, one_line, plural, short
from ctxvet.views.overview import layer_name
from ctxvet.views.verdict import verdict_lines
from ctxvet.workflow.explain.conversation import Message, conversation
from ctxvet.workflow.explain.cost import SessionCost
from ctxvet.workflow.explain.verdict import verdict_of
from ctxvet.workflow.sessions.open_session import OpenSession

from .names import NumberedNames, real_names
from .timeline import Mark, clock, timeline

_MOST_ROWS = 12


class Masker:
    """Masks the text that goes on a page, and counts the secrets."""

    def __init__(self, opened: OpenSession) -> None:
        self._opened, self.count = opened, 0

    def __call__(self, text: str) -> str:
        return self._opened.workspace.mask(text).text

    def messages(self, cost: SessionCost) -> Iterator[Message]:
        for message in conversation(self._opened, cost.history):
            self.count += message.masked
            yield message


def render_page(opened: OpenSession, cost: SessionCost, mask: Masker | None) -> Iterator[str]:
    """Yields the page in pieces. Only with `mask` does it hold any of the transcript's text."""
    snapshot = opened.snapshot
    session, ledger, thresholds = snapshot.session, snapshot.ledger, snapshot.thresholds
    name_of: Callable[[Source], str] = real_names(session.cwd, mask) if mask else NumberedNames()
    sources = by_source(ledger)
    trigger = thresholds.auto_compact if thresholds.automatic else 0
    lines = {"soft": thresholds.soft, "auto-compact": trigger}
    scale = max(thresholds.window, ledger.total)
    return _template().generate(
        title=(mask(_whole_words(session.title)) if mask else "") or f"A session of {opened.agent.name}",
        agent=opened.agent.name,
        model=one_line(short_name(opened.workspace.mask(session.model).text), 40),
        snapshot=snapshot,
        scale=scale,
        marks=[Mark(100 * at / scale, name, short(at)) for name, at in lines.items() if at],
        layers=[(layer, tokens, _within(layer, sources)) for layer, tokens in _largest_first(ledger.layers)],
        verdict=verdict_lines(verdict_of(opened, cost, name_of)),
        cost=cost,
        timeline=timeline(cost, trigger) if cost.history.calls else None,
        name_of=name_of,
        mask=mask,
        read=opened.body,
        messages=mask.messages(cost) if mask else (),
        most_rows=_MOST_ROWS,
        version=metadata.version("ctxvet"),
    )


def _template() -> jinja2.Template:
    files = resources.files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files.joinpath(name).read_text(encoding="utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": short, "clock": clock, "dollars": _dollars, "one_line": one_line}
    environment.filters |= {"count": "{:,}".format, "layer_name": layer_name}
    environment.globals |= {"figure": figure, "plural": plural}
    return environment.get_template("page.html")


def _whole_words(title: str) -> str:
    """A title that was cut may end in half a key, which no rule would find."""
    return f"{title.rpartition(' ')[0]} …" if title.endswith("…") else title


def _dollars(amount: float | None) -> str:
    return "–" if amount is None else f"${amount:,.2f}"


def _largest_first(layers: dict[Layer, int]) -> list[tuple[Layer, int]]:
    return sorted(layers.items(), key=lambda pair: -pair[1])


def _within(layer: Layer, sources: list[SourceTotal]) -> list[SourceTotal]:
    return [total for total in sources if total.source.layer is layer]
