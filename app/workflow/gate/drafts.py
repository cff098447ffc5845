"""The checkpoint that is drafted inside the client. It waits in the mailbox for the person's answer."""

from msgspec import Struct

from ctxvet.checkpoint.agenda import Agenda
from ctxvet.errors import CtxvetError, describe
from ctxvet.store.files import write_whole
from ctxvet.store.mailbox import Mailbox
from ctxvet.summarizers.prompts import summary_in
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.drafting import Drafter, read_draft, save_draft, saved_draft_file
from ctxvet.workflow.sessions.open_session import OpenSession

SUMMARIZER = "session-model"


class Drafted(Struct, frozen=True):
    """A draft, ready to show."""

    text: str
    agenda: Agenda
    problem: str  # why the model's summary is not in it


def draft(opened: OpenSession, mailbox: Mailbox, summary: str | None) -> Drafted:
    """Without a usable summary from the model, the draft is a local one."""
    drafter, problem = Drafter(opened, opened.snapshot), ""
    try:
        made = drafter.local() if summary is None else drafter.from_summary(summary_in(summary), SUMMARIZER)
    except CtxvetError as error:
        made, problem = drafter.local(), describe(error) if summary else "the model gave no answer"
    write_whole(mailbox.file("draft"), [made.render().encode()])
    return Drafted(made.text, drafter.agenda(drafter.review(made)), problem)


def approve(opened: OpenSession, mailbox: Mailbox) -> None:
    if not mailbox.file("draft").exists():
        raise CtxvetError("the draft is gone")
    approve_draft(opened, read_draft(mailbox.file("draft")))


def pass_to_app(opened: OpenSession, mailbox: Mailbox) -> None:
    """The app opens on the saved draft. One that the person has saved already is theirs, and stays."""
    if mailbox.file("draft").exists() and not saved_draft_file(opened).exists():
        save_draft(opened, read_draft(mailbox.file("draft")))
