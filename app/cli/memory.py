"""`ctxvet memory`."""

import click

from ctxvet.errors import CtxvetError
from ctxvet.store.files import file_name
from ctxvet.text import one_line, printable
from ctxvet.workflow.compact.landing import record_landings
from ctxvet.workflow.sessions.lookup import open_session
from ctxvet.workflow.workspace import Workspace

from .options import session_argument


@click.command("memory")
@session_argument
@click.option("--edit", is_flag=True, help="Open the notes in $EDITOR.")
@click.option("--pin", metavar="TEXT", help="Keep this text verbatim through every checkpoint.")
@click.option("--retire", metavar="ID", help="Retire the pin with this id.")
def memory_command(session: str, edit: bool, pin: str | None, retire: str | None) -> None:
    """Show or change the notes and pins that outlive a session's compactions."""

    opened = open_session(Workspace.load(), session, to_change=bool(edit or pin or retire))
    record_landings(opened.workspace, opened.snapshot.session.lineage)
    notes = opened.notes
    if edit:
        seen = notes.memory()
        # The editor gets a copy, so that saving it cannot overwrite what an approval adds meanwhile.
        edited = click.edit(seen, extension=".md", require_save=False)
        notes.edit_memory(seen, seen if edited is None else edited)
    if pin:
        notes.pin({f"note-{file_name(pin)[:6]}": pin.encode(errors="replace").decode()})
    if retire:
        if retire not in notes.pins():
            raise CtxvetError(f"{retire}: no such pin")
        notes.unpin([retire])
    pinned = [f"pin {id}: {one_line(text)}" for id, text in notes.pins().items()]
    click.echo(printable("\n".join([notes.memory().rstrip(), *pinned]).strip()) or "No notes or pins yet.")
