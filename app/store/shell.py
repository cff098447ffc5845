"""Commands as this system's shell reads them."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path


def command_line(words: list[str]) -> str:
    return shlex.join(words) if os.name == "posix" else subprocess.list2cmdline(words)


@cache
def own_command() -> str:
    """Returns how an agent's shell runs this ctxvet. A virtual environment is not on that shell's PATH."""
    scripts = Path(sysconfig.get_path("scripts"))
    installed = shutil.which("ctxvet", path=scripts)
    on_path = shutil.which("ctxvet")
    if not installed or (on_path and Path(on_path).parent != scripts):
        return "ctxvet"
    return command_line([installed])
