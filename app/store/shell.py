"""Commands as this system's shell reads them."""

import os
import shlex
import subprocess


def command_line(words: list[str]) -> str:
    return shlex.join(words) if os.name == "posix" else subprocess.list2cmdline(words)
