"""How an agent's shell runs this ctxvet."""

import shutil
import sysconfig
from functools import cache
from pathlib import Path

from ctxvet.store.shell import command_line


@cache
def own_command() -> str:
    """The bare name where that lasts. A virtual environment is on the PATH only in the shell that activated it."""
    scripts = Path(sysconfig.get_path("scripts"))
    installed = shutil.which("ctxvet", path=scripts)
    on_path = shutil.which("ctxvet")
    if not installed or (on_path and Path(on_path).parent != scripts):
        return "ctxvet"
    return command_line([installed])
