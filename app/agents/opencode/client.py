"""OpenCode's own command, through which alone its database is changed."""

import os
import shutil
import subprocess
from pathlib import Path

from ctxvet.errors import CtxvetError
from ctxvet.text import one_line

_PROGRAMS = ("opencode2", "opencode")  # OpenCode 1 also claims the second name
_IMPORT_SECONDS = 300


def resume_command(session_id: str) -> list[str]:
    return [_program(), "--session", session_id]


def import_command(file: Path) -> list[str]:
    return [_program(), "session", "import", str(file)]


def import_session(file: Path, database: Path, directory: Path) -> None:
    """`--standalone` neither starts the background service nor needs it."""
    if not (program := shutil.which(_program())):
        raise CtxvetError(
            "a new session goes into OpenCode through `opencode session import`, and `opencode` is not on the PATH. "
            "Add it, or write the session to a folder with --out"
        )
    command = [program, "session", "import", "--standalone", "--directory", str(directory), str(file)]
    # The import needs no network, which the client would otherwise ask for updates.
    offline = {"OPENCODE_DB": str(database), "OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
    try:
        done = subprocess.run(
            command, env=os.environ | offline, stdin=subprocess.DEVNULL, capture_output=True, timeout=_IMPORT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise CtxvetError(f"`opencode session import` did not end within {_IMPORT_SECONDS} seconds") from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise CtxvetError(f"`opencode session import` failed: {one_line(said, 400)}")


def _program() -> str:
    return next((name for name in _PROGRAMS if shutil.which(name)), _PROGRAMS[-1])
