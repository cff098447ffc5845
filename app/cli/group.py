"""The list of commands. Each lives in a module that is imported only when it runs."""

import importlib
from typing import TYPE_CHECKING, Any, NoReturn

import click

from ctxvet.errors import CtxvetError, check_name

from . import fail
from .options import complete_session

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_MODULES = {
    "open": "inspect",
    "demo": "inspect",
    "list": "sessions",
    "report": "report",
    "usage": "usage",
    "search": "search",
    "export": "export",
    "count": "count",
    "micro": "micro",
    "draft": "draft",
    "approve": "approve",
    "memory": "memory",
    "audit": "audit",
    "log": "events",
    "show": "show",
    "undo": "events",
    "stored": "stored",
    "simulate": "simulate",
    "gate": "gate",
    "statusline": "statusline",
    "config": "config",
    "completion": "completion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        command: click.Command = getattr(
            importlib.import_module(f".{_MODULES[cmd_name]}", __package__), f"{cmd_name}_command"
        )
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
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

    `ctxvet SESSION` opens the inspector, and `ctxvet` alone a list to pick from. SESSION is a path,
    an id or its prefix, or `latest`.
    """
