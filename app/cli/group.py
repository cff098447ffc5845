"""The list of commands. Each lives in a module that is imported only when it runs."""

import importlib
from typing import Any, NoReturn

import click
from click.shell_completion import CompletionItem

from ctxvet.errors import CtxvetError, check_name

from . import fail
from .options import complete_session

# By task: each command with its module and its summary.
_TASKS = {
    "See what fills a context, and what it costs": {
        "usage": ("usage", "Say what your sessions cost, and what to change."),
        "open": ("inspect", "Open a session in the inspector (the default command)."),
        "list": ("sessions", "List sessions with their size and state."),
        "report": ("report", "Print a session's verdict and what fills it."),
        "export": ("export", "Write a session as one HTML page to share."),
        "count": ("count", "Estimate the tokens of text files."),
    },
    "Make room": {
        "gate": ("gate", "Have your agents offer folds and ask before compacting."),
        "micro": ("micro", "Preview or approve a fold (--deep) or a clear."),
        "draft": ("draft", "Print a checkpoint to edit."),
        "approve": ("approve", "Check a drafted checkpoint and apply it."),
        "memory": ("memory", "Show or change the notes and pins that outlive checkpoints."),
    },
    "Look back, and go back": {
        "search": ("search", "Find text in sessions, also what a compaction took."),
        "show": ("show", "Print one message or result by its reference."),
        "log": ("events", "List approvals, with what each freed and saved."),
        "undo": ("events", "Go back to the context from before an approval."),
        "audit": ("audit", "Show what each past compaction kept word for word."),
        "stored": ("stored", "Show or remove what ctxvet has stored."),
    },
    "Learn": {
        "demo": ("inspect", "Open a synthetic session, or the lesson."),
        "simulate": ("simulate", "Replay a session under a policy, or compare policies."),
    },
    "Set up": {
        "config": ("setup", "Print the settings in force."),
        "statusline": ("setup", "Print one line for Claude Code's status line."),
        "completion": ("setup", "Print a script for tab completion in your shell."),
    },
}
_MODULES = {name: module for task in _TASKS.values() for name, (module, _) in task.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        module = importlib.import_module(f".{_MODULES[cmd_name]}", __package__)
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, task in _TASKS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in task.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return super().shell_complete(ctx, incomplete) or complete_session(ctx, None, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_completing = ctx.resilient_parsing and not args
        named = is_completing or (args and args[0] in (*_MODULES, "--help", "-h", "--version"))
        for argument in args:
            try:
                check_name(argument)
            except CtxvetError as error:
                fail(error)
        return super().parse_args(ctx, args if named else ["open", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            _fail_with_log(error)


def _fail_with_log(error: Exception) -> NoReturn:
    from ctxvet.store import debug_log

    if not isinstance(error, CtxvetError | OSError):
        fail(CtxvetError(debug_log.report_unexpected(error)))
    debug_log.logger().debug("shown to the person", exc_info=error)
    fail(error)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ctxvet")
def commands() -> None:
    """See what fills a coding agent's context window, and approve how it is compacted.

    `ctxvet SESSION` opens the inspector, and `ctxvet` alone the board of all sessions. SESSION is a path,
    an id or its prefix, or `latest`.
    """
