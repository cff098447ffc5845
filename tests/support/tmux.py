"""A program in a tmux server of its own."""

import os
import re
import subprocess
import time
import uuid
from pathlib import Path

PATIENCE = int(os.environ.get("CTXVET_TEST_PATIENCE", 180))  # seconds


def wait_until(condition, describe=lambda: "", timeout=PATIENCE):
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(describe())
        time.sleep(0.1)
    return value


class Window:
    def __init__(self, rig, command, rows, ready):
        # A server that was told to end still takes connections for a moment, so no socket is used twice.
        self.socket = str(rig.root / f"{uuid.uuid4().hex[:8]}.sock")
        start = ["new-session", "-d", "-P", "-F", "#{pane_pid}", "-x", "150", "-y", str(rows), "-c", str(rig.cwd)]
        keep_last_words = ["set", "-g", "remain-on-exit", "on", ";"]
        self.process_id = int(self.tmux("-f", "/dev/null", *keep_last_words, *start, *command))
        try:
            self.wait_for(ready)
        except TimeoutError:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server")
        wait_until(self.has_ended, lambda: "the program outlived its terminal")

    def has_ended(self):
        try:
            status = Path(f"/proc/{self.process_id}/stat").read_text()
        except OSError:
            return True
        return status.rpartition(")")[2].split()[0] == "Z"

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self.socket, *arguments]
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern, timeout=PATIENCE):
        def describe():
            return f"{pattern!r} never showed:\n{self.screen()}"

        return wait_until(lambda: re.search(pattern, self.screen()), describe, timeout)

    def press(self, *keys):
        self.tmux("send-keys", *keys)
