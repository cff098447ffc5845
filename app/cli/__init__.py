"""The command line. Each command lives in a module that is imported only when it runs."""

import gc
import importlib
import io
import sys
from typing import Any

import click

from ..errors import CtxvetError, describe
from ..text import one_line

_MODULES = {
    "open": "inspect",
    "demo": "inspect",
    "list": "sessions",
    "report": "report",
    "count": "count",
    "micro": "micro",
    "draft": "checkpoint",
    "approve": "checkpoint",
    "memory": "checkpoint",
    "audit": "audit",
    "log": "events",
    "show": "events",
    "undo": "events",
    "simulate": "simulate",
    "gate": "gate",
    "statusline": "statusline",
    "config": "config",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        command: click.Command = getattr(
            importlib.import_module(f".{_MODULES[cmd_name]}", __name__), f"{cmd_name}_command"
        )
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*_MODULES, "--help", "-h", "--version")
        return super().parse_args(ctx, args if named else ["open", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (CtxvetError, OSError) as error:
            click.echo(f"ctxvet: {one_line(describe(error), 1000)}", err=True)
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ctxvet")
def commands() -> None:
    """See what fills a coding agent's context window, and approve how it is compacted.

    `ctxvet SESSION` opens the inspector, and `ctxvet` alone a list to pick from. SESSION is a path,
    an id or its prefix, or `latest`.
    """


def main() -> None:
    # A session is many small objects without cycles; collecting them often only costs time.
    gc.set_threshold(50_000, 20, 100)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    commands(prog_name="ctxvet")
