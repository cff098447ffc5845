"""The earlier contexts of a session, as a replay needs them. Those of a long one are read only once."""

from msgspec import Struct

from ctxvet.session.context import History, Session
from ctxvet.simulation.reliance import Needs, needs_in
from ctxvet.workflow.index.growth import ContextAnalysis, EndedContexts
from ctxvet.workflow.sessions.open_session import OpenSession


class ReplayedContext(Struct, frozen=True):
    """A context as it ended, and what its calls drew on."""

    session: Session
    needs: Needs


def ended_contexts(opened: OpenSession, history: History) -> list[ReplayedContext]:
    """Returns them oldest first."""
    analysis = ContextAnalysis[ReplayedContext]("replayed contexts", ReplayedContext, _read)
    return EndedContexts(opened, analysis).leading_to(opened.snapshot.session, history, None)


def _read(opened: OpenSession, context: Session, _: None) -> ReplayedContext:
    return ReplayedContext(context, needs_in(context.items, opened.body))
