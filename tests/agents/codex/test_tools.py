"""The typed facts of calls, above all in code mode."""

import pytest

from ctxvet.session.items import Kind, Layer
from ctxvet.session.tools import CallOutcome, Edit, Role, TodoStatus
from tests.contract.story import tell

PATCH = """*** Begin Patch
*** Update File: cart.py
@@ def total():
 items = load()
-return round(round(x))
+return round(x)
@@
+import math
*** Add File: new.py
+a = "b"
*** Update File: old.py
*** Move to: moved.py
*** Delete File: gone.py
*** End Patch"""


@pytest.fixture
def rounds(script, open_path):
    """Each call's details, with its result's facts."""
    script.prompt("Work.")

    def read():
        opened = open_path(script.save())
        items = opened.snapshot.session.items
        details = [opened.body(item).details for item in items if item.kind is Kind.TOOL_USE]
        return list(zip(details, (item.tool for item in items if item.kind is Kind.TOOL_RESULT), strict=True))

    return read


@pytest.mark.parametrize(
    "source",
    [
        f"await tools.apply_patch(`{PATCH}`)",
        f"const p = String.raw`{PATCH}`; // tools.exec_command()\nawait tools.apply_patch(p)",
        f"await tools.exec_command({{cmd: `cd app && apply_patch <<'EOF'\n{PATCH}\nEOF`}})",
    ],
)
def test_a_patch_gives_its_edits(source, script, rounds):
    script.execute(source, "{}")
    ((details, facts),) = rounds()
    assert (facts.role, facts.paths) == (Role.EDIT, ("cart.py", "new.py", "old.py", "moved.py", "gone.py"))
    assert details.edits[:3] == (
        Edit("cart.py", "items = load()\nreturn round(round(x))", "items = load()\nreturn round(x)"),
        Edit("cart.py", "", "import math"),
        Edit("new.py", "", 'a = "b"'),
    )


def test_every_command_of_a_script_counts(script, rounds):
    jobs = """[{cmd: 'echo \\'a\\'\\u00e9'}, {"cmd": "cd x\\npytest -q"}]"""
    script.execute(f"for (const job of {jobs}) text((await tools.exec_command(job)).output)", "1 failed", exit_code=1)
    ((details, facts),) = rounds()
    assert details.target == "echo 'a'é\ncd x\npytest -q"
    assert (facts.program, facts.runs_tests, facts.outcome, facts.exit_code) == ("pytest", True, CallOutcome.FAILED, 1)


def test_a_poll_ends_the_command_that_it_waits_for(script, rounds):
    receipt = '{"chunk_id":"f9","wall_time_seconds":0.3,"session_id":39299,"output":""}'
    script.execute("text(await tools.exec_command({cmd: 'pytest'}))", receipt)
    script.show("CommandExecution", process_id="39299", exit_code=1)
    script.run("ls", "a.py")
    ending = '{"chunk_id":"fa","wall_time_seconds":0.1,"exit_code":1,"output":"1 failed"}'
    script.execute("text(await tools.write_stdin({session_id: 39299, chars: '',}))", ending)
    (_, started), (_, between), (details, ended) = rounds()
    assert (started.outcome, between.outcome, ended.outcome) == (
        CallOutcome.RUNNING,
        CallOutcome.OK,
        CallOutcome.FAILED,
    )
    assert started.handle == ended.handle == "39299"
    assert (details.target, ended.runs_tests) == ("pytest", True)


def test_to_dos_reads_servers_and_broken_scripts(script, rounds):
    script.execute("tools.update_plan({plan: [{step: 'Round', status: 'in_progress'}]})", "{}")
    script.run("sed -n '10,20p' src/cart.py", "x")
    script.execute("text(await tools.mcp__docs__find({query: 'tax'}))", "none")
    script.execute("tools.exec_command({cmd: 'unclosed", "Script error", status="Script failed")
    (plan, _), (_, read), (_, served), (_, broken) = rounds()
    assert [(todo.text, todo.status) for todo in plan.todos] == [("Round", TodoStatus.IN_PROGRESS)]
    assert (read.paths, read.line_range) == (("src/cart.py",), range(10, 21))
    assert served.server == "docs"
    assert broken.outcome is CallOutcome.FAILED


def test_an_output_that_was_cut_on_sending_is_archived_whole(script, home, approve):
    script.prompt("Print a lot.")
    script.run("make log", "start\n" * 10_000 + "the middle\n" + "end\n" * 15_000)
    script.say("It is long.")
    approve("micro", tell(script).save())
    assert any(b"the middle" in path.read_bytes() for path in (home / "data").rglob("*.txt"))


def test_the_prefix_counts_once_also_after_a_compaction(script, open_path):
    script.prompt("Work.")
    script.say("Done.")
    script.compact("It is done.")
    opened = open_path(script.save())
    for context in opened.contexts():
        assert [item.layer for item in context.items if item.kind is Kind.PREFIX] == [Layer.TOOLS, Layer.SYSTEM]
    assert opened.snapshot.ledger.total == pytest.approx(script.size, rel=0.03)
