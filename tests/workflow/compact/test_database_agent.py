"""Approval, undo and kept history go through `Agent` alone, so they work for sessions that are rows in a database."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ctxvet.agents import registry
from ctxvet.agents.agent import Agent, Destination, Discovered, Written
from ctxvet.agents.claude_code.transcript import ClaudeCodeTranscript
from ctxvet.agents.claude_code.writing.session import write_session
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.store import prices
from tests.support.checkpointing import context_text, continuing, working_session

RULE = "Never touch the vendor folder."


def query(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("create table if not exists rows (session text, records blob)")
        return connection.execute(statement, values).fetchall()


def records_of(ref):
    return b"".join(row[0] for row in query(ref.location, "select records from rows where session = ?", ref.key))


class Rows(ClaudeCodeTranscript):
    """Borrows a reader, by laying the rows out in a scratch file."""

    agent = "rows"

    def __init__(self, ref):
        if not (records := records_of(ref)):
            raise CtxvetError(f"{ref}: no such session")
        scratch = Path.home() / f"{hashlib.sha256(records).hexdigest()}.rows"
        scratch.write_bytes(records)
        super().__init__(scratch)
        self._ref = ref

    @property
    def ref(self):
        return self._ref

    def originals(self):
        small = self.path.with_suffix(".db")
        small.unlink(missing_ok=True)
        query(small, "insert into rows values (?, ?)", self.ref.key, records_of(self.ref))
        return {self.ref.location.name: small.read_bytes()}


class RowAgent(Agent):
    key = name = "rows"

    def default_folder(self):
        return Path.home()

    def recognise(self, sample, model):
        return Rows(SessionRef(self.key, sample.path, sample.key)) if sample.key else None

    def open(self, ref, model=""):
        return Rows(ref)

    def discover(self, project):
        for (key,) in query(self.folder / "rows.db", "select distinct session from rows"):
            yield Discovered(SessionRef(self.key, self.folder / "rows.db", key), key, 2e9, True)

    def owns(self, ref):
        return ref.location == self.folder / "rows.db"

    def write(self, source, rewrite, destination):
        lines = write_session(self.folder, rewrite, Destination(self.folder, self.folder))
        ref = SessionRef(self.key, destination.beside.location, rewrite.session_id)
        query(ref.location, "insert into rows values (?, ?)", ref.key, lines.ref.location.read_bytes())
        lines.ref.location.unlink()
        return Written(ref, ref.key, lines.end)


@pytest.fixture
def database(home, monkeypatch):
    known = registry.agent
    monkeypatch.setattr(registry, "KEYS", ("rows",))
    monkeypatch.setattr(registry, "agent", lambda key, root=None: RowAgent() if key == "rows" else known(key, root))
    return home / "rows.db"


def test_a_later_draft_undo_and_removal_after_the_rows_were_deleted(database, cli, cli_json, open_path):
    prices._schedule.cache_clear()  # Otherwise an earlier test decides whether this one stores prices.
    session = working_session(RULE)
    query(database, "insert into rows values (?, ?)", session.id, session.text().encode())
    original = context_text(open_path(f"{database}#{session.id}"))
    outcome = cli_json("micro", f"{database}#{session.id}", "--deep", "--approve")
    assert outcome["path"] == f"{database}#{outcome['session_id']}"

    more = continuing(open_path(outcome["path"]).path, 1)
    more.user("LATER")
    more.reply("DONE")
    query(database, "insert into rows values (?, ?)", more.id, more.text().encode())
    query(database, "delete from rows where session = ?", session.id)
    assert RULE in cli("draft", outcome["path"], "--keep-rounds", 0).stdout
    assert [(event["verified"], event["status"]) for event in cli_json("log")] == [(True, "delivered")]
    back = cli_json("undo")["path"]
    assert back.startswith(f"{database}#")
    assert context_text(open_path(back)) == f"{original}\nLATER\nDONE"
    cli("stored", session.id, "--remove")
    left = [Path(file["path"]).name for group in cli_json("stored") for file in group["files"]]
    assert left == ["key", "prices.json"]
