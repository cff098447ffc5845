"""OpenCode's own command, through which alone its database is changed."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from ctxvet.errors import CtxvetError
from ctxvet.text import one_line
from ctxvet.transcripts.fields import Fields, string

from . import fields

_SECONDS = 300
# Without these, the client asks the network for updates and for its list of models.
OFFLINE = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


class Command:
    """The command of one version. Both claim the name `opencode`, and only OpenCode 2 has a second."""

    def __init__(self, is_version_1: bool) -> None:
        self._is_version_1 = is_version_1
        self.name = "opencode2" if not is_version_1 and shutil.which("opencode2") else "opencode"

    def resuming(self, session_id: str) -> list[str]:
        return [self.name, "--session", session_id]

    def importing(self, file: Path) -> list[str]:
        verb = ["import"] if self._is_version_1 else ["session", "import"]
        return [self.name, *verb, str(file)]

    def import_session(self, file: Path, database: Path, directory: Path) -> None:
        """`--standalone` neither starts the background service nor needs it."""
        wanted = "OpenCode 1" if self._is_version_1 else "OpenCode 2"
        program = shutil.which(self.name)
        if not program or _run([program, "--version"], database, directory).startswith("1.") != self._is_version_1:
            raise CtxvetError(
                f"a new session goes into {wanted} through its own command, and that is not on the PATH. "
                "Add it, or write the session to a folder with --out"
            )
        options = [] if self._is_version_1 else ["--standalone", "--directory", str(directory)]
        _run([program, *self.importing(file)[1:-1], *options, str(file)], database, directory)


def resuming_file(file: Path, session: Fields, is_source: bool) -> list[str]:
    """OpenCode resumes only what is in its database, so a file is imported first.

    One that ctxvet wrote is then removed: an undo would look at it, and miss the work done since.
    """
    command, session_id = Command(fields.is_version_1(session)), string(session, "id")
    if os.name == "nt":
        return command.importing(file)
    moving = shlex.join(command.importing(file))
    if file.stem == session_id and not is_source:
        moving += f" && {shlex.join(['rm', str(file)])}"
    return ["sh", "-c", f"{moving}; {shlex.join(command.resuming(session_id))}"]


def _run(command: list[str], database: Path, directory: Path) -> str:
    variables = os.environ | OFFLINE | {"OPENCODE_DB": str(database.absolute())}
    try:
        done = subprocess.run(
            command, env=variables, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise CtxvetError(f"OpenCode's import did not end within {_SECONDS} seconds") from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise CtxvetError(f"OpenCode's import failed: {one_line(said, 400)}")
    return done.stdout.decode(errors="replace")
