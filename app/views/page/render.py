"""Fills the page's template. The template escapes every value, and the page may load and run nothing."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import metadata, resources

import jinja2

from ctxvet.ledger.models import short_name
from ctxvet.ledger.sources import by_source
from ctxvet.session.context import moment
from ctxvet.text import figure, one_line, plural, short
from ctxvet.views.overview import dollars, layer_name
from ctxvet.views.verdict import verdict_lines
from ctxvet.workflow.explain.cost import SessionCost
from ctxvet.workflow.explain.verdict import verdict_of
from ctxvet.workflow.sessions.open_session import OpenSession

from .names import PageText
from .timeline import timeline

_MOST_ROWS = 12


def render_page(opened: OpenSession, cost: SessionCost, text: PageText) -> Iterator[str]:
    snapshot = opened.snapshot
    session, ledger, thresholds = snapshot.session, snapshot.ledger, snapshot.thresholds
    trigger = thresholds.auto_compact if thresholds.automatic else 0
    title = text.mask(_whole_words(session.title)) if text.is_shown else ""
    return _template().generate(
        title=title or f"A session of {opened.agent.name}",
        agent=opened.agent.name,
        model=one_line(short_name(text.mask(session.model)), 40),
        verdict=verdict_lines(verdict_of(opened, cost, text.name, "SESSION")),
        snapshot=snapshot,
        scale=max(thresholds.window, ledger.total),
        trigger=trigger,
        sources=by_source(ledger),
        cost=cost,
        timeline=timeline(cost, trigger) if cost.history.calls else None,
        text=text,
        read=opened.body,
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
    environment.filters |= {"short": short, "clock": _clock, "dollars": dollars, "one_line": one_line}
    environment.filters |= {"count": "{:,}".format, "layer_name": layer_name}
    environment.globals |= {"figure": figure, "plural": plural}
    return environment.get_template("page.html")


def _clock(time: str) -> str:
    seconds = moment(time)
    return f"{datetime.fromtimestamp(seconds, UTC):%b %d %H:%M}" if seconds > 0 else ""


def _whole_words(title: str) -> str:
    """A title that was cut may end in half a key, which no rule would find."""
    return f"{title.rpartition(' ')[0]} …" if title.endswith("…") else title
