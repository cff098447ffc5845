"""`ctxvet config`."""

import json
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from ctxvet.text import UNPRINTABLE, one_line


@click.command("config")
def config_command() -> None:
    """Print the settings in force as TOML, with the path of the config file."""
    from ctxvet.store.places import config_file
    from ctxvet.workflow.workspace import Workspace

    click.echo(
        "\n".join(
            [
                f"# {one_line(str(config_file()), 1000)}",
                *_table(msgspec.to_builtins(Workspace.load().settings), ""),
            ]
        )
    )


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
