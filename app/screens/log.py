"""The history of approvals for a session, and the way back."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ctxvet.session.context import moment
from ctxvet.store.archive import Artifact
from ctxvet.text import one_line, plural, short
from ctxvet.views.overview import identity
from ctxvet.widgets.keybar import KeyBar, bind
from ctxvet.widgets.lines import Line, joined
from ctxvet.workflow.compact.log import LogEntry, read_log
from ctxvet.workflow.compact.undo import undo
from ctxvet.workflow.sessions.open_session import OpenSession

from .approving import carry_out
from .base import Page
from .dialogs import Ask, Choose
from .panes import Block, Outline, TitleBar
from .reader import ReaderScreen

_NAMES = {
    "micro_compact": "micro-compact",
    "checkpoint": "checkpoint",
    "summary_failed": "failed summary",
    "refused": "refusal",
    "undo": "undo",
}


class LogScreen(Page):
    """A session's events, newest first, over the detail of one."""

    HELP_TEXT = (
        "Each approval of this session and of those that continue it. UNREVIEWED marks what the gate applied "
        "by itself because nobody answered: read it, and undo it if it is wrong.\n"
        "✓ says that the event and what it archived match their hashes. The size after an event is a prediction "
        "(~). The next call is recorded, and larger, because it also holds the next prompt."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("log.undo", "u", "Undo this event, keeping work done since", "undo"),
    ]

    def __init__(self, opened: OpenSession) -> None:
        super().__init__()
        self.opened = opened
        self.title_bar = TitleBar("History")
        self.events = Outline[LogEntry](title="Events", empty="Verifying…")
        self.detail = Outline[None]("event-detail", "Detail")

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.events, self.detail, KeyBar(enter="read"))

    def on_mount(self) -> None:
        self._load()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "undo" or self.events.subject is not None

    def _load(self) -> None:
        lineage = self.opened.snapshot.session.lineage
        self.background("log", lambda: read_log(self.opened.workspace, lineage), self._show, self.events.say)

    def _show(self, found: tuple[list[LogEntry], list[str]]) -> None:
        entries, problems = found
        unreviewed = sum(entry.event.unreviewed for entry in entries)
        status = [(f"{unreviewed:,} unreviewed", "bold warn")] if unreviewed else []
        self.title_bar.show_title(identity(self.opened.snapshot), status=status)
        self.events.say("No events yet. Each approval leaves one.")
        self.events.show_blocks([_event_block(entry) for entry in reversed(entries)])
        self.refresh_bindings()
        for problem in problems:
            self.complain(problem)

    def on_outline_highlighted(self) -> None:
        entry = self.events.subject
        blocks = list(_detail_blocks(entry)) if entry else []
        if blocks != self.detail.blocks:
            self.detail.show_blocks(blocks)

    def on_outline_opened(self) -> None:
        assert self.events.subject
        artifacts = self.events.subject.event.archived_artifacts
        texts = sorted((each for each in artifacts if each.path.endswith(".txt")), key=lambda a: a.type != "summary")
        if not texts:
            self.tell("This event archived no text.")
            return

        def chosen(index: int | None) -> None:
            if index is not None:
                self._read(texts[index])

        options: list[Line] = [[(f"{each.sha256[:12]}  ", "muted"), (each.type, "")] for each in texts]
        self.ask(Choose("Archived", options), chosen)

    def _read(self, artifact: Artifact) -> None:
        content = self.opened.workspace.archive.read(artifact)
        if content is None:
            self.complain("That file is gone from the archive, or was altered.")
            return
        language = "md" if artifact.type == "summary" else ""
        self.app.push_screen(ReaderScreen(artifact.type, content.decode(errors="replace"), language))

    def action_undo(self) -> None:
        assert self.events.subject
        event_id = self.events.subject.event.event_id

        def answered(answer: str | None) -> None:
            if answer == "y":
                carry_out(self, self.opened, "Undoing", lambda: undo(self.opened.workspace, event_id), self._load)

        lines = [[("This leads back to the context from before the event. Work done since is kept.", "")]]
        self.ask(Ask("Undo?", lines, ("y", "undo"), ("escape", "cancel")), answered)


def _event_block(entry: LogEntry) -> Block[LogEntry]:
    event = entry.event
    when = [(f"{datetime.fromtimestamp(moment(event.time)):%b %d %H:%M}  ", "muted")]
    parts: list[Line] = [
        [(_NAMES.get(event.event_type, event.event_type), "bold")],
        [(" UNREVIEWED ", "bold reverse warn")] if event.unreviewed else [],
        [(f"{short(event.before_tokens)} → ~{short(event.after_tokens)}", "")] if event.target else [],
        [("✗ altered ", "bold danger") if entry.faults else ("✓ ", "ok"), (one_line(entry.status), "")],
    ]
    return Block(joined(parts, "  "), when, entry, most_rows=2)


def _detail_blocks(entry: LogEntry) -> Iterator[Block[None]]:
    event = entry.event
    kept = [
        (len(event.cleared), f"{plural(len(event.cleared), 'result')} cleared"),
        (len(event.constraints), f"{plural(len(event.constraints), 'rule')} kept word for word"),
        (len(event.archived_artifacts), f"{plural(len(event.archived_artifacts), 'file')} archived"),
    ]
    facts = [
        ("warning", "Nobody answered the gate, so it applied this by itself." * event.unreviewed, "warn"),
        *(("fault", fault, "danger") for fault in entry.faults),
        *(("without", rule, "danger") for rule in event.overridden),
        ("changed", ", ".join(text for count, text in kept if count), ""),
        ("next call", f"{entry.recorded_tokens:,} tokens, with the next prompt" if entry.recorded_tokens else "", ""),
        ("event", f"{event.event_id}, trigger {event.trigger}", ""),
        ("from", event.source, ""),
        ("to", event.target if event.target != event.source else "", ""),
    ]
    return (Block([(one_line(text, 600), tone)], [(f"{name:<11}", "muted")]) for name, text, tone in facts if text)
