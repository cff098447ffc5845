"""Options that several commands share."""

from pathlib import Path

import click

session_argument = click.argument("session")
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
