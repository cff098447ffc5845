"""`ctxvet config`."""

import json
from collections.abc import Iterator
from typing import Any

import click
import msgspec


@click.command("config")
def config_command() -> None:
    """Print the settings in force as TOML, with the path of the config file."""
    from ..store.places import config_file
    from ..workflow.workspace import Workspace

    click.echo("\n".join([f"# {config_file()}", *_table(msgspec.to_builtins(Workspace.load().settings), "")]))


def _table(values: dict[str, Any], name: str) -> Iterator[str]:
    tables = {key: value for key, value in values.items() if isinstance(value, dict)}
    yield from [f"\n[{name}]"] if name else []
    yield from (
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
        if key not in tables
    )
    for key, table in tables.items():
        yield from _table(table, f"{name}.{json.dumps(key)}" if name else key)
