"""`ctxvet count`."""

import sys
from pathlib import Path

import click

from ctxvet.ledger.estimator import estimate, family_of
from ctxvet.store.files import as_text, read_text
from ctxvet.text import one_line

from .options import json_option
from .output import print_json


@click.command("count")
@click.argument("files", nargs=-1, required=True)
@click.option("--model", default="", help="Whose tokenizer to estimate. Default: current Claude models.")
@json_option
def count_command(files: tuple[str, ...], model: str, as_json: bool) -> None:
    """Estimate the tokens of text files, offline. `-` is standard input."""

    def text(name: str) -> str:
        return as_text(sys.stdin.buffer.read(), "standard input") if name == "-" else read_text(Path(name))

    counts = {name: estimate(text(name), family_of(model)) for name in dict.fromkeys(files)}
    if as_json:
        print_json(counts)
        return
    for name, tokens in [*counts.items(), *([("total", sum(counts.values()))] if len(counts) > 1 else [])]:
        click.echo(f"{f'~{tokens:,}':>12}  {one_line(name, 1000)}")
