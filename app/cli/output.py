"""Results go to stdout and messages to stderr. Neither carries a transcript's control characters."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ctxvet.text import UNPRINTABLE, printable

if TYPE_CHECKING:
    from ctxvet.widgets.lines import Line
    from ctxvet.workflow.compact.deliver import Outcome
    from ctxvet.workflow.sessions.open_session import OpenSession

_SECONDS_BETWEEN = 0.2
_CLEAR_LINE = "\r\x1b[K"


def print_json(value: object) -> None:
    content = msgspec.json.format(msgspec.json.encode(value))
    # JSON escapes ASCII's controls itself, and the rest of a large result is little to search.
    if UNPRINTABLE.search(content.translate(None, bytes(range(0x7F))).decode()):
        content = UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", content.decode()).encode()
    click.echo(content)


def say(message: str) -> None:
    click.echo(printable(message), err=True)


@contextmanager
def reading_sessions() -> Iterator[Callable[[int, int], None] | None]:
    """Shows on a terminal how far a long reading has come."""
    if not sys.stderr.isatty():
        yield None
        return
    due, is_shown = time.monotonic() + _SECONDS_BETWEEN, False

    def show(done: int, count: int) -> None:
        nonlocal due, is_shown
        if time.monotonic() >= due:
            due, is_shown = time.monotonic() + _SECONDS_BETWEEN, True
            print(f"{_CLEAR_LINE}Indexing sessions: {done:,} of {count:,}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def page_width() -> int:
    return min(max(shutil.get_terminal_size((110, 24)).columns, 60), 130)


def print_lines(lines: "Iterable[Line]") -> None:
    if not sys.stdout.isatty() and not os.environ.get("FORCE_COLOR"):  # rich takes 20 ms to import
        click.echo("".join("".join(text for text, _ in line).rstrip() + "\n" for line in lines), nl=False)
        return
    from rich.console import Console
    from rich.segment import Segment, Segments

    from ctxvet.widgets.palette import segments

    console = Console()
    has_colour = bool(console.color_system) and not console.no_color
    drawn = [segment for line in lines for segment in (*segments(line, has_colour), Segment.line())]
    console.print(Segments(drawn), crop=False, end="")


def unchanged_facts(opened: "OpenSession") -> dict[str, object]:
    """The keys that `outcome_facts` adds, for an approval that found nothing to change."""
    from ctxvet.workflow.compact.deliver import resume_command

    return {
        "path": str(opened.ref),
        "session_id": opened.snapshot.session.id,
        "event_id": None,
        "route": None,
        "resume_command": resume_command(opened, Path(str(opened.ref))),
    }


def outcome_facts(outcome: "Outcome") -> dict[str, object]:
    event = outcome.event
    return {
        "path": event.target,
        "session_id": outcome.session_id,
        "before_tokens": event.before_tokens,
        "after_tokens": event.after_tokens,
        "event_id": event.event_id,
        "route": event.route,
        "resume_command": outcome.command,
    }


def print_outcome(outcome: "Outcome") -> None:
    event = outcome.event
    say(f"{outcome.message} ~{event.before_tokens:,} → ~{event.after_tokens:,} tokens.")
    if outcome.command:
        say(f"{event.target}\nContinue with:")
    click.echo(printable(outcome.command or event.target))
