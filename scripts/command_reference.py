"""Rewrites docs/commands.md from each command's `--help`."""

from collections.abc import Iterator
from pathlib import Path

import click

from ctxvet.cli import commands

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"
_OPENING = """\
# Commands

Made from `--help` by `scripts/command_reference.py`. Results go to standard output and messages to standard error.
The exit code is 0 on success, 1 on a failure and 2 on a wrong use. [JSON output](json.md) lists the keys of `--json`.
"""


def sections(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=110, max_content_width=110)
    text = "\n".join(line.rstrip() for line in command.get_help(context).splitlines() if "--help " not in line)
    yield f"## {context.command_path}\n\n```\n{text.removesuffix('Options:').rstrip()}\n```\n"
    if isinstance(command, click.Group):
        for inner_name in command.list_commands(context):
            inner = command.get_command(context, inner_name)
            if inner and not inner.hidden:
                yield from sections(inner, inner_name, context)


def reference() -> str:
    return "\n".join([_OPENING, *sections(commands, "ctxvet")])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
