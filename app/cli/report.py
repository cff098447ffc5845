"""`ctxvet report`."""

import sys
from typing import TYPE_CHECKING

import click

from ctxvet.ledger.advice import Advice, advise
from ctxvet.text import one_line
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot
from ctxvet.workflow.workspace import Workspace

from .options import json_option, model_option, session_argument, window_option
from .output import page_width, print_json, print_lines

if TYPE_CHECKING:
    from ctxvet.workflow.explain.cost import SessionCost


@click.command("report")
@session_argument
@click.option("--at", type=click.IntRange(1), metavar="CALL", help="The request of this call, counted from 1.")
@click.option("--history", "with_history", is_flag=True, help="Add every call, and the cost by source and prompt.")
@click.option("--all", "every_item", is_flag=True, help="List every item in order, not only the largest.")
@window_option
@model_option
@json_option
def report_command(
    session: str,
    at: int | None,
    with_history: bool,
    every_item: bool,
    window: int | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Print the ledger: what fills the context, and how far it is from each line."""
    workspace = Workspace.load(window, model)
    opened = open_session(workspace, session)
    snapshot = opened.at(at) if at else opened.snapshot
    advice = advise(snapshot.ledger, snapshot.thresholds, workspace.settings.micro, opened.agent.remedy)
    cost = _cost(opened) if with_history else None
    if as_json:
        from .report_json import report_facts

        print_json({"path": str(opened.ref)} | report_facts(snapshot, advice, cost))
    elif not snapshot.entries and not snapshot.session.problems:
        click.echo(f"{one_line(str(opened.ref), 1000)}: holds no messages yet (0 tokens)")
    else:
        _print_page(snapshot, advice, cost, every_item)


def _cost(opened: OpenSession) -> "SessionCost":
    from ctxvet.workflow.explain.cost import CostMeter

    return CostMeter(opened).measure()


def _print_page(snapshot: Snapshot, advice: list[Advice], cost: "SessionCost | None", every_item: bool) -> None:
    from ctxvet.views.report import report_page

    print_lines(report_page(snapshot, advice, page_width(), every_item))
    if cost:
        from ctxvet.views.report_history import history_page

        print_lines(history_page(snapshot, cost, page_width(), sys.stdout.isatty()))
