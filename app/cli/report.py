"""`ctxvet report`."""

import sys

import click

from ctxvet.text import one_line
from ctxvet.workflow.explain.cost import CostMeter, MissCost, miss_costs, tools_before_misses
from ctxvet.workflow.explain.verdict import verdict_of
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot
from ctxvet.workflow.workspace import Workspace

from .options import json_option, model_option, session_argument, window_option
from .output import page_width, print_json, print_lines
from .report_json import report_facts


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
    """Print what a session cost, what to do about it, and what fills its context."""
    workspace = Workspace.load(window, model)
    opened = open_session(workspace, session)
    snapshot = opened.at(at) if at else opened.snapshot
    cost = CostMeter(opened).measure() if with_history else None
    verdict = verdict_of(opened, cost, called="-" if session == "-" else "")
    miss = _miss(opened, snapshot) if at else None
    if as_json:
        print_json({"path": str(opened.ref)} | report_facts(snapshot, verdict, miss, cost))
    elif not snapshot.entries and not snapshot.session.problems:
        click.echo(f"{one_line(str(opened.ref), 1000)}: holds no messages yet (0 tokens)")
    else:
        from ctxvet.views.report import history_page, report_page  # JSON needs none of the drawing

        print_lines(report_page(snapshot, verdict, miss, page_width(), every_item))
        if cost:
            print_lines(history_page(snapshot, cost, page_width(), sys.stdout.isatty()))


def _miss(opened: OpenSession, request: Snapshot) -> MissCost | None:
    misses = miss_costs(opened.history(), tools_before_misses(request.session))
    return next((miss for miss in misses if miss.call == request.call), None)
