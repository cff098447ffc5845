"""The command line's entry point."""

import atexit
import gc
import io
import os
import sys
from typing import Any, NoReturn

from ctxvet.errors import CtxvetError, describe
from ctxvet.text import one_line


def __getattr__(name: str) -> Any:
    """`commands` is imported on first use, since the status line does without click."""
    if name != "commands":
        raise AttributeError(name)
    from .group import commands

    return commands


def fail(error: CtxvetError | OSError) -> NoReturn:
    print(f"ctxvet: {one_line(describe(error), 1000)}", file=sys.stderr)
    sys.exit(1)


def print_status_line() -> None:
    from ctxvet.workflow.gate.statusline import status_line
    from ctxvet.workflow.workspace import Workspace

    try:
        print(status_line(Workspace.load(), sys.stdin.buffer.read()))
    except (CtxvetError, OSError) as error:
        fail(error)


def main() -> None:
    if sys.argv[1:3] == ["gate", "hook"] and os.environ.get("CTXVET_GATED_PID") == str(os.getppid()):
        return  # the client that runs this hook has the plugin, which has decided already
    if sys.getfilesystemencoding() == "ascii":  # in which no other file name could be stored or printed
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # A session is many small objects without cycles; collecting them often only costs time.
    gc.set_threshold(150_000, 20, 100)
    atexit.register(gc.freeze)  # nor is a last collection of any use
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    if sys.argv[1:] == ["statusline"]:  # it runs after every message, and click would add a quarter to it
        print_status_line()
        return
    from ctxvet.store.scratch import remove_on_signals

    from .group import commands

    remove_on_signals()
    commands(prog_name="ctxvet")
