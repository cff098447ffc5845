"""Standard input as a session. It is copied to a private file, which goes when ctxvet ends."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxvet.agents.registry import recognise
from ctxvet.errors import CtxvetError
from ctxvet.store.scratch import scratch_folder
from ctxvet.workflow.workspace import Workspace

from .open_session import OpenSession

_CHUNK = 2**20
_RETRY_SECONDS, _PATIENT_TRIES = 0.05, 20
_KEYBOARD = "/dev/tty" if os.name == "posix" else "CONIN$"


def read_piped(workspace: Workspace) -> OpenSession:
    """Waits for the end of the input."""
    path = _new_spool()
    with path.open("ab") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    with _named_as_input(path):
        return OpenSession.at_path(workspace, path)


def follow_piped(workspace: Workspace, on_wait: Callable[[], None]) -> OpenSession:
    """Returns once the format is known. The copying goes on, and the terminal becomes standard input."""
    path, pipe = _new_spool(), os.dup(0)
    try:
        keyboard = os.open(_KEYBOARD, os.O_RDWR)
    except OSError:
        raise CtxvetError("there is no terminal to take keys from; try `ctxvet report -`") from None
    os.dup2(keyboard, 0)
    os.close(keyboard)
    copier = threading.Thread(target=_copy, args=(pipe, path), daemon=True)
    copier.start()
    tries = 0
    while copier.is_alive() and not _is_known(path):
        copier.join(_RETRY_SECONDS)
        if (tries := tries + 1) == _PATIENT_TRIES:
            on_wait()
    with _named_as_input(path):
        return OpenSession.at_path(workspace, path)


def _new_spool() -> Path:
    if sys.stdin is None or sys.stdin.isatty():
        raise CtxvetError("`-` reads a transcript from a pipe, and nothing is piped in")
    path = scratch_folder() / "stdin"
    path.touch(0o600)
    path.write_bytes(b"")
    return path


def _copy(pipe: int, path: Path) -> None:
    with path.open("ab") as file:
        while chunk := os.read(pipe, _CHUNK):
            file.write(chunk)
            file.flush()


def _is_known(path: Path) -> bool:
    with suppress(CtxvetError):  # half a document, or a line of chatter ahead of the records
        return recognise(path) is not None
    return False


@contextmanager
def _named_as_input(path: Path) -> Iterator[None]:
    try:
        yield
    except CtxvetError as error:
        raise CtxvetError(str(error).replace(str(path), "standard input")) from None
