"""Builds synthetic sessions in a database of OpenCode 2's shape."""

import json
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from ctxvet.ledger.estimator import Family, estimate

MODEL = {"id": "gpt-5", "providerID": "openai"}
PREFIX = 6000
START = 1_790_000_000_000

_TABLES = """
pragma journal_mode = wal;
create table if not exists session_v2 (id text primary key, project_id, parent_id, fork_session_id, directory, title,
    version, metadata, revert, permission, agent, model, time_created, time_updated, time_idle);
create table if not exists session_message (id text primary key, session_id, type, seq, time_created, time_updated,
    data, unique (session_id, seq));
create table if not exists session_part (message_id, session_id, ordinal, data, primary key (message_id, ordinal));
create table if not exists event_sequence (aggregate_id text primary key, seq);
create table if not exists instruction_state (session_id text primary key, initial_values);
create table if not exists instruction_blob (hash text primary key, value);
create table if not exists blob (hash text primary key, data);
create table if not exists kv (key text primary key, value, time_updated);
"""

# Stands in for `opencode session import`. The tests marked `agents` run the real one.
_IMPORTER = """
import json, os, sqlite3, sys
if "--version" in sys.argv:
    sys.exit(print("opencode v2.2.5"))
export = json.load(open(sys.argv[-1], encoding="utf-8"))
info, database = export["info"], sqlite3.connect(os.environ["OPENCODE_DB"])
columns = "id, project_id, directory, title, version, metadata, model, time_created, time_updated"
values = [info["id"], info["projectID"], info["location"]["directory"], info["title"], "2.2.5"]
values += [json.dumps(info["metadata"]), json.dumps(info.get("model")), *info["time"].values()]
database.execute(f"insert into session_v2 ({columns}) values (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
for seq, message in enumerate(export["messages"], 1):
    row = [message.pop("id"), info["id"], message.pop("type"), seq, 0, 0, json.dumps(message)]
    database.execute("insert into session_message values (?, ?, ?, ?, ?, ?, ?)", row)
database.commit()
database.close()
"""


def tokens(text):
    return estimate(text, Family.OPENAI) + 4


class Script:
    """One session. Its usage follows from its content."""

    agent = "opencode"
    tables = _TABLES

    def __init__(self, home, cwd="/home/dev/app", number=1, parent=None):
        self.store = Path(home) / ".local/share/opencode/opencode.db"
        self.id, self.cwd, self.parent = f"ses_{number:012x}Synthetic00000", cwd, parent
        self.sent, self.rows, self._saved = [], [], 0
        self._clock, self._context = START + number * 10**6, PREFIX
        self.model = MODEL

    def add(self, kind, **data):
        """Returns the row's id. As in the client, other events lie between the numbers of two rows."""
        self._clock += 1000
        seq = 3 * len(self.rows) + 4
        data["time"] = {"created": self._clock} | data.get("time", {})
        self.rows.append(
            (f"msg_{self.id[4:16]}{seq:06}", self.id, kind, seq, self._clock, self._clock, json.dumps(data))
        )
        return self.rows[-1][0]

    def prompt(self, text, **more):
        self._context += tokens(text)
        return self.add("user", text=text, **{"files": []} | more)

    def say(self, text):
        self.reply([{"type": "text", "text": text}], tokens(text))
        self.add("idle", outcome="succeeded")

    def reply(self, content, output=10, **more):
        self.sent.append(self._context)
        usage = {"input": self._context - 100, "output": output, "reasoning": 0, "cache": {"read": 100, "write": 0}}
        self._context += output
        fields = {"agent": "build", "model": self.model, "tokens": usage, "time": {"completed": self._clock}}
        return self.add("assistant", content=content, **fields | more)

    def call(self, name, arguments, output, /, **metadata):
        content = [{"type": "text", "text": output}]
        state = {"status": "completed", "input": arguments, "content": content, "metadata": metadata}
        part = {"type": "tool", "id": f"call_{self.id[4:16]}{len(self.rows)}", "name": name, "state": state}
        self.reply([part | {"time": {"created": self._clock}}], tokens(name + json.dumps(arguments)))
        self._context += tokens(output)

    def read(self, path, text):
        self.call("read", {"path": path}, text)

    def edit(self, path, old, new):
        self.call("edit", {"path": path, "oldString": old, "newString": new}, "Edited.")

    def run(self, command, output, exit_code=0):
        self.call("shell", {"command": command}, output, status="completed", exit=exit_code)

    def compact(self, summary, **more):
        self.add("compaction", status="completed", reason="auto", model=self.model, summary=summary, **more)
        self._context = PREFIX + tokens(summary)

    @contextmanager
    def database(self):
        self.store.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.store)) as database:
            database.executescript(self.tables)
            yield database
            database.commit()

    def save(self):
        with self.database() as database:
            columns = "id, project_id, parent_id, directory, version, time_created, time_updated"
            session = (self.id, "global", self.parent, self.cwd, "2.2.5", START, self._clock)
            database.execute(f"insert or ignore into session_v2 ({columns}) values (?, ?, ?, ?, ?, ?, ?)", session)
            database.executemany("insert into session_message values (?, ?, ?, ?, ?, ?, ?)", self.rows[self._saved :])
            database.execute("insert or replace into event_sequence values (?, ?)", (self.id, len(self.rows)))
        self._saved = len(self.rows)
        return f"{self.store}#{self.id}"

    def delete(self):
        with self.database() as database:
            database.execute("delete from session_message where session_id = ?", (self.id,))
            database.execute("delete from session_v2 where id = ?", (self.id,))

    def install_importer(self, bin_folder):
        program = Path(bin_folder) / "opencode"
        program.write_text(f"#!{sys.executable} -IS\n{_IMPORTER}", encoding="utf-8")
        program.chmod(0o755)
