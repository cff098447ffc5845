"""A program in a pseudo-terminal, timed from outside. POSIX only."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios
import time
from pathlib import Path
from typing import Self

_ESCAPES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
_COLUMNS, _ROWS = 160, 48


class Terminal:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.started = time.perf_counter()
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", _ROWS, _COLUMNS, 0, 0))
            os.execve(command[0], command, environment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.descriptor)

    def until(self, pattern: str, timeout: float = 180) -> float:
        """Read until new output matches, and return the time of that."""
        seen, deadline = b"", time.perf_counter() + timeout
        while select.select([self.descriptor], [], [], max(deadline - time.perf_counter(), 0))[0]:
            seen = seen[-8192:] + os.read(self.descriptor, 2**16)
            now = time.perf_counter()
            if re.search(pattern, _ESCAPES.sub(b"", seen).decode(errors="replace")):
                return now
        raise TimeoutError(pattern)

    def drain(self, quiet: float) -> None:
        while select.select([self.descriptor], [], [], quiet)[0]:
            os.read(self.descriptor, 2**16)

    def respond(self, keys: bytes, pattern: str) -> float:
        """Seconds from the keys to the output."""
        start = time.perf_counter()
        os.write(self.descriptor, keys)
        return self.until(pattern) - start

    def cpu_seconds(self) -> float:
        """Linux only."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
