"""`ctxvet stored`."""

import time

import click
from msgspec.structs import asdict

from ctxvet.text import plural
from ctxvet.views.stored import holdings, lineage_rows, size
from ctxvet.workflow.stored import SHARED, Inventory, Stored
from ctxvet.workflow.workspace import Workspace

from .options import json_option
from .output import print_json, print_lines, say


@click.command("stored")
@click.argument("session", required=False)
@click.option("--all", "everything", is_flag=True, help="With --remove: all that is stored.")
@click.option("--older-than", type=click.IntRange(0), metavar="DAYS", help="Only sessions not used for so long.")
@click.option("--remove", is_flag=True, help="Delete it. Undo, and recall of what was cleared, then no longer work.")
@json_option
def stored_command(session: str | None, everything: bool, older_than: int | None, remove: bool, as_json: bool) -> None:
    """Show or remove what ctxvet stores, for one session or for all."""
    ways = bool(session) + everything + (older_than is not None)
    if ways > 1:
        raise click.UsageError("give only one of SESSION, --all and --older-than")
    if remove and not ways:
        raise click.UsageError("--remove needs a session, --all or --older-than DAYS")
    workspace = Workspace.load()
    inventory = Inventory(workspace)
    found = [inventory.named(session)] if session else inventory.everything()
    if older_than is not None:
        limit = time.time() - older_than * 86_400
        found = [stored for stored in found if stored.last_used < limit and stored.lineage != SHARED]
    if remove:
        found = inventory.remove(found)
    if as_json:
        facts = [asdict(stored) | {"bytes": stored.bytes, "removed": remove} for stored in found]
        print_json(facts[0] if session else facts)
    elif any(stored.files for stored in found):
        print_lines(holdings(found[0]) if session else lineage_rows(found))
        say(
            _removal(found)
            if remove
            else f"{size(sum(stored.bytes for stored in found))} in all. Data: {workspace.data}"
        )
    else:
        say(f"Nothing{' of that' if ways else ''} is stored in {workspace.data}.")


def _removal(found: list[Stored]) -> str:
    files = {file.path: file for stored in reversed(found) for file in stored.files}.values()
    gone = [file for file in files if not file.spared]
    said = f"Removed {plural(len(gone), 'file')} ({size(sum(file.bytes for file in gone))})."
    sessions = sum(file.kind == "session" for file in files if file.spared)
    return f"{said} Left {plural(sessions, 'file')} of sessions that you may still need." if sessions else said
