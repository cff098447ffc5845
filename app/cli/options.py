"""Options that several commands share."""

import re
from pathlib import Path

import click
from click.shell_completion import CompletionItem

_MOST_COMPLETIONS = 30


def complete_session(context: click.Context, parameter: click.Parameter | None, typed: str) -> list[CompletionItem]:
    """`latest` and the ids that start so, this project's first; or else a file."""

    from ctxvet.workflow.workspace import Workspace

    found = [session for agent in Workspace.load().agents() for session in agent.discover(Path.cwd())]
    found.sort(key=lambda session: (not session.nearby, -session.modified))
    # An id comes from a file's name, and the shell must not find anything to run in it.
    names = ["latest", *(session.id for session in found if re.fullmatch(r"[\w-]+", session.id, re.ASCII))]
    matches = [name for name in names if name.startswith(typed)][:_MOST_COMPLETIONS]
    return list(map(CompletionItem, matches)) or [CompletionItem(typed, type="file")]


session_argument = click.argument("session", shell_complete=complete_session)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
window_option = click.option(
    "--window",
    type=click.IntRange(1, 10**9),
    metavar="TOKENS",
    help="The context window, if you know better.",
)
model_option = click.option("--model", help="The model, for a transcript that names none.")
out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for an approved session."
)
