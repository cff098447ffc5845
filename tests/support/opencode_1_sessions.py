"""Builds synthetic sessions in a database of OpenCode 1's shape."""

import json
import sys
from pathlib import Path

from tests.support import opencode_sessions
from tests.support.opencode_sessions import PREFIX, START, tokens

_IMPORTER = """
import json, os, sqlite3, sys
if "--version" in sys.argv:
    sys.exit(print("1.19.5"))
export = json.load(open(sys.argv[-1], encoding="utf-8"))
info, database = export["info"], sqlite3.connect(os.environ["OPENCODE_DB"])
values = [info["id"], None, info["directory"], info["title"], info["version"], json.dumps(info["metadata"])]
database.execute("insert into session values (?, ?, ?, ?, ?, ?, ?, ?)", [*values, *info["time"].values()])
for message in export["messages"]:
    head = message["info"]
    row = [head["id"], info["id"], head["time"]["created"], 0, json.dumps(head)]
    database.execute("insert into message values (?, ?, ?, ?, ?)", row)
    for part in message["parts"]:
        database.execute("insert into part values (?, ?, 0, ?)", [part["id"], head["id"], json.dumps(part)])
database.commit()
database.close()
"""


class Script(opencode_sessions.Script):
    """One session. Its usage follows from its content."""

    tables = """
        pragma journal_mode = wal;
        create table if not exists session (id text primary key, parent_id, directory, title, version, metadata,
            time_created, time_updated);
        create table if not exists message (id text primary key, session_id, time_created, time_updated, data);
        create table if not exists part (id text primary key, message_id, time_updated, data);
    """

    def add(self, role, *parts, **info):
        self._clock += 1000
        id = f"msg_{self.id[4:16]}{len(self.rows):06}"
        info["time"] = {"created": self._clock} | info.get("time", {})
        self.rows.append((id, self._clock, {"role": role} | info, parts))
        return id

    def prompt(self, text, *more):
        self._context += tokens(text)
        model = {"providerID": self.model["providerID"], "modelID": self.model["id"]}
        return self.add("user", {"type": "text", "text": text}, *more, agent="build", model=model)

    def say(self, text):
        return self.reply([{"type": "text", "text": text}], tokens(text))

    def reply(self, content, output=10, **more):
        self.sent.append(self._context)
        usage = {"input": self._context - 100, "output": output, "reasoning": 0, "cache": {"read": 100, "write": 0}}
        self._context += output
        fields = {"providerID": self.model["providerID"], "modelID": self.model["id"], "finish": "stop"}
        return self.add("assistant", *content, tokens=usage, time={"completed": self._clock}, **fields | more)

    def call(self, name, arguments, output, /, **metadata):
        name = {"shell": "bash"}.get(name, name)
        state = {"status": "completed", "input": arguments, "output": output, "metadata": metadata}
        part = {"type": "tool", "callID": f"call_{self.id[4:16]}{len(self.rows)}", "tool": name, "state": state}
        self.reply([{"type": "step-start"}, part], tokens(name + json.dumps(arguments)))
        self._context += tokens(output)

    def compact(self, summary, **request):
        asked = self.add("user", {"type": "compaction", "auto": True} | request)
        self.reply([{"type": "text", "text": summary}], summary=True, parentID=asked)
        self.sent.pop()
        self._context = PREFIX + tokens(summary)

    def save(self):
        with self.database() as database:
            session = (self.id, self.parent, self.cwd, "", "1.19.5", None, START, self._clock)
            database.execute("insert or ignore into session values (?, ?, ?, ?, ?, ?, ?, ?)", session)
            for id, time, info, parts in self.rows[self._saved :]:
                database.execute(
                    "insert into message values (?, ?, ?, ?, ?)", (id, self.id, time, time, json.dumps(info))
                )
                rows = [(f"prt_{id[4:]}{index:03}", id, time, json.dumps(part)) for index, part in enumerate(parts)]
                database.executemany("insert into part values (?, ?, ?, ?)", rows)
        self._saved = len(self.rows)
        return f"{self.store}#{self.id}.v1"

    def delete(self):
        with self.database() as database:
            database.execute("delete from message where session_id = ?", (self.id,))
            database.execute("delete from session where id = ?", (self.id,))

    def install_importer(self, bin_folder):
        program = Path(bin_folder) / "opencode"
        program.write_text(f"#!{sys.executable} -IS\n{_IMPORTER}", encoding="utf-8")
        program.chmod(0o755)
