"""`ctxvet stored`."""

from typing import TYPE_CHECKING

import click

from .options import json_option
from .output import print_json, print_lines, say

if TYPE_CHECKING:
    from ctxvet.workflow.stored import Stored


@click.command("stored")
@click.argument("session", required=False)
@click.option("--remove", is_flag=True, help="Delete it. Undo, and recall of what was cleared, then no longer work.")
@json_option
def stored_command(session: str | None, remove: bool, as_json: bool) -> None:
    """Show what ctxvet stores for a session and all that continue it, or remove that."""
    from ctxvet.text import plural
    from ctxvet.views.stored import holdings, lineage_row, size
    from ctxvet.workflow.stored import Inventory
    from ctxvet.workflow.workspace import Workspace

    if remove and not session:
        raise click.UsageError("--remove needs a session")
    workspace = Workspace.load()
    inventory = Inventory(workspace)
    found = [inventory.of_session(session)] if session else inventory.everything()
    if remove:
        inventory.remove(found[0])
    if as_json:
        print_json(_facts(found[0], remove) if session else [_facts(stored, remove) for stored in found])
    elif not any(stored.files for stored in found):
        say(f"Nothing is stored{' for this session' if session else ''} in {workspace.data}.")
    else:
        print_lines(holdings(found[0]) if session else map(lineage_row, found))
        gone = [file for file in found[0].files if not file.spared]
        removed = f"Removed {plural(len(gone), 'file')} ({size(sum(file.bytes for file in gone))}) from"
        say(f"{removed if remove else 'In'} {workspace.data}")


def _facts(stored: "Stored", removed: bool) -> dict[str, object]:
    return {
        "lineage": stored.lineage,
        "title": stored.title,
        "bytes": stored.bytes,
        "files": stored.files,
        "removed": removed,
    }
