"""Synthetic Claude Code sessions for the contract tests."""

import re

from tests.support.builder import Builder


class Script:
    """What the contract tests ask of a session. Each agent has a module like this one."""

    agent = "claude-code"

    def __init__(self, home, cwd="/home/dev/app", number=1):
        """It saves into the agent's own store under `home`. `number` makes ids differ."""
        self._builder = Builder(cwd=cwd, id=number)
        self._folder = home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", cwd)
        self.id = self._builder.id
        self.sent = []  # the recorded input of each call

    def prompt(self, text):
        self._builder.user(text)

    def say(self, text):
        self.sent.append(self._builder.size)
        self._builder.reply(text)

    def read(self, path, text):
        self._round("Read", text, file_path=path)

    def edit(self, path, old, new):
        self._round("Edit", "The file was updated.", file_path=path, old_string=old, new_string=new)

    def run(self, command, output, exit_code=0):
        text = f"Exit code {exit_code}\n{output}" if exit_code else output
        self._round("Bash", text, failed=bool(exit_code), command=command)

    def compact(self, summary):
        self._builder.compact(summary)

    def save(self):
        """Writes what is new, and returns the session's reference as text."""
        return str(self._builder.write(self._folder))

    def delete(self):
        (self._folder / f"{self.id}.jsonl").unlink()

    def _round(self, tool, output, **arguments):
        self.sent.append(self._builder.size)
        self._builder.tool(tool, output, **arguments)
