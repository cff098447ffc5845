"""`ctxvet memory`."""

from typing import TYPE_CHECKING

import click

from ctxvet.text import one_line, printable

from .options import session_argument

if TYPE_CHECKING:
    pass


@click.command("memory")
@session_argument
@click.option("--edit", is_flag=True, help="Open the notes in $EDITOR.")
@click.option("--pin", metavar="TEXT", help="Keep this text verbatim through every checkpoint.")
@click.option("--retire", metavar="ID", help="Retire the pin with this id.")
def memory_command(session: str, edit: bool, pin: str | None, retire: str | None) -> None:
    """Show or change the notes and pins that outlive a session's compactions."""
    from ctxvet.errors import CtxvetError
    from ctxvet.store.files import file_name
    from ctxvet.workflow.sessions.lookup import open_session
    from ctxvet.workflow.workspace import Workspace

    notes = open_session(Workspace.load(), session).notes
    if edit:
        notes.save_memory(notes.memory())
        click.edit(filename=str(notes.memory_file))
    if pin:
        notes.save_pins(notes.pins() | {f"note-{file_name(pin)[:6]}": printable(pin)})
    if retire:
        if retire not in (pins := notes.pins()):
            raise CtxvetError(f"{retire}: no such pin")
        notes.save_pins({id: text for id, text in pins.items() if id != retire})
    pinned = [f"pin {id}: {one_line(text)}" for id, text in notes.pins().items()]
    click.echo(printable("\n".join([notes.memory().rstrip(), *pinned]).strip()) or "No notes or pins yet.")
