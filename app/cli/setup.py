"""`ctxvet config`, `statusline` and `completion`."""

import json
from collections.abc import Iterator
from typing import Any

import click
import msgspec
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from ctxvet.store.places import config_file
from ctxvet.text import UNPRINTABLE, one_line
from ctxvet.workflow.workspace import Workspace

from . import print_status_line

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("statusline")
def statusline_command() -> None:
    """Print one line for Claude Code's status line, from the JSON that it sends on standard input."""
    print_status_line()


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and session ids.

    \b
    bash, in ~/.bashrc:  eval "$(ctxvet completion bash)"
    zsh, in ~/.zshrc:    eval "$(ctxvet completion zsh)"
    fish:                ctxvet completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "ctxvet", "_CTXVET_COMPLETE").source())


@click.command("config")
def config_command() -> None:
    """Print the settings in force as TOML, with the path of the config file."""

    lines = _table(msgspec.to_builtins(Workspace.load().settings), "")
    click.echo("\n".join([f"# {one_line(str(config_file()), 1000)}", *lines]))


def _literal(value: object) -> str:
    """TOML reads JSON's strings, numbers and lists, but wants every control character escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _table(values: dict[str, Any], name: str) -> Iterator[str]:
    tables = {key: value for key, value in values.items() if isinstance(value, dict)}
    yield from [f"\n[{name}]"] if name else []
    yield from (
        f"{key if key.isidentifier() else _literal(key)} = {_literal(value)}"
        for key, value in values.items()
        if key not in tables
    )
    for key, table in tables.items():
        yield from _table(table, f"{name}.{_literal(key)}" if name else key)
