"""A long, routine change in a window of a million tokens, with a night's pause. Nothing is ever compacted."""

from datetime import datetime

from .logs import rows
from .project import Project
from .pytest_runs import pytest
from .tools import bash, refused
from .transcript import Call, Transcript

TARGET = 361_500
_TABLES_BEFORE_NIGHT = 14
_SELECT = 'f"SELECT {{COLUMNS}} FROM {table} {{clause}}"'


def tell(thinking_scale: float) -> Transcript:
    start = datetime(2026, 11, 17, 15, 10)
    t = Transcript("overnight", "claude-opus-4-6", "/home/dev/parcel", "soft-delete", start, 19_000, thinking_scale)
    t.note("custom-title", customTitle="Soft deletes for every table (synthetic)")
    p = Project("overnight", t.cwd)
    tables = [line.split()[0] for line in p.texts["tables"].splitlines()]
    _migrate(t, p)
    t.say("Good. Now the stores, one table at a time. Check each one's queries on staging as you go.", 120)
    for table in tables[:_TABLES_BEFORE_NIGHT]:
        _convert(t, p, table)
    t.reply("", p.commit(t.branch, "Hide deleted rows in the first stores"))
    t.reply(f"{_TABLES_BEFORE_NIGHT} of {len(tables)} stores now hide deleted rows, and their tests pass.")
    t.say("Morning. Carry on with the rest.", 15 * 3600)
    for table in tables[_TABLES_BEFORE_NIGHT:]:
        _convert(t, p, table)
    t.reply("", p.commit(t.branch, "Hide deleted rows in the other stores"))
    t.reply("Every store now reads from its `live_` view. Nothing sets `deleted_at` yet; the routes come next.")
    for record in t.records:
        if record["type"] == "assistant":
            record["requestedModel"] = f"{t.model}[1m]"
    return t


def _lean(call: Call) -> Call:
    """Leaves out the client's second copy of a result, which would double the file."""
    call.details = {"type": "text"}
    return call


def _migrate(t: Transcript, p: Project) -> None:
    t.say(
        "Support needs to restore deleted records. Give every table a deleted_at column, and hide deleted rows "
        "from all queries.\n\nNever run anything against production."
    )
    t.reply("I'll see how the stores are laid out.", p.glob("**/*.py"), p.glob("migrations/*"), think=900)
    names = (line.split()[0] for line in p.texts["tables"].splitlines())
    sql = "".join(
        f"ALTER TABLE {name} ADD deleted_at timestamptz;\n"
        f"CREATE VIEW live_{name} AS SELECT * FROM {name} WHERE deleted_at IS NULL;\n"
        for name in names
    )
    t.reply("One migration adds the column and a view.", p.write("migrations/0100_deleted_at.sql", sql), think=1500)
    for words in ("", "A lock timed out. I'll try again.", "It is still locked."):
        t.reply(words, bash("make migrate ENV=staging", "Migrate staging", p.texts["locked"], 2, 30), think=300)
    kill = {"command": "make kill-sessions ENV=staging", "description": "End the sessions that hold the lock"}
    t.reply("", refused("Bash", kill, "That is QA's import. Wait for it to finish."), think=500)
    migrated = bash("sleep 600 && make migrate ENV=staging", "Wait, then migrate staging", "Applied 1.", seconds=600)
    t.reply("I'll wait for the import.", migrated)
    t.reply("Staging has the new column on every table.")


def _convert(t: Transcript, p: Project, table: str) -> None:
    store = f"parcel/store/{table}.py"
    t.reply("", *map(_lean, p.reads(store, f"parcel/api/{table}.py", f"tests/store/test_{table}.py")), think=500)
    statements = rows(f"{p.texts['statement']}|{table}", 260)
    listing = bash(f"make statements TABLE={table} ENV=staging", f"List the queries on {table}", statements, seconds=8)
    t.reply("", _lean(listing), think=700)
    change = p.replace(store, _SELECT.format(table=table), _SELECT.format(table=f"live_{table}"))
    t.reply(f"Every query on `{table}` goes through `_select`, so one edit covers them.", change, think=1400)
    t.reply("", _lean(pytest(p, f"tests/store/test_{table}.py", "-v")))
