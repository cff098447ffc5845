"""What a draft says of commands: tests, commits, moved files and jobs."""

import pytest

from ctxvet.checkpoint.findings import Verdict
from ctxvet.checkpoint.outputs import judge_tests
from tests.support.checkpointing import approved, drafter_for, work_on, working_session


@pytest.mark.parametrize(
    ("command", "output", "verdict"),
    [
        ("pytest -q", "", Verdict.PASSED),
        ("pytest -q 2>&1 | tail -3", "12 passed in 0.3s", Verdict.PASSED),
        ("go test ./... | tail", "ok  \tshop/cart\t0.2s", Verdict.PASSED),
        ("bun test 2>&1", "job 2 failed: as the test wants\n" + "…\n" * 20 + "40 pass\n0 fail", Verdict.PASSED),
        ("npx jest 2>&1 | tail -5", "bash: npx: command not found", Verdict.FAILED),
        ("cargo test 2>&1 | tail", "error[E0425]: cannot find value `tare`\nerror: could not compile", Verdict.FAILED),
        ("go test ./... 2>&1 | tail", "./cart.go:9:2: undefined: tare", Verdict.FAILED),
        ("pytest | tail -1", "1 failed, 3 passed", Verdict.FAILED),
        ("pytest > log.txt 2>&1 &", "", Verdict.UNKNOWN),
        ("pytest", "5 skipped in 0.1s", Verdict.UNKNOWN),
        ("pytest", "2 passed, 5 skipped in 0.1s", Verdict.PASSED),
        ("pytest | tail -2", "!!! KeyboardInterrupt !!!\n3 passed in 2s", Verdict.UNKNOWN),
        ("go test ./... | head -2", "ok  \tshop/cart\t0.2s\nok  \tshop/till\t0.1s", Verdict.UNKNOWN),
        ("go test -v | grep PASS", "--- PASS: TestTare", Verdict.UNKNOWN),
        ("go test ./... | grep -E 'ok|FAIL'", "ok  \tshop/cart\t0.2s", Verdict.PASSED),
        ("pytest | head -50", "12 passed in 0.3s", Verdict.PASSED),
        ("pytest | grep tare", "", Verdict.UNKNOWN),
        ("pytest || true", "collecting", Verdict.UNKNOWN),
        ("go test -run Nothing", "ok  \tshop/cart\t0.1s [no tests to run]", Verdict.UNKNOWN),
    ],
)
def test_a_run_passes_only_on_evidence(command, output, verdict):
    assert judge_tests(command, output, exited_cleanly=True) is verdict


@pytest.fixture
def worked(open_path, tmp_path):
    session = working_session()
    for name in ("old", "scrap"):
        session.tool("Write", "ok", file_path=f"{session.cwd}/{name}.py", content="x = 1")
    session.tool("Bash", "", command="git mv old.py new.py && rm scrap.py && rm -rf /tmp/junk")
    session.tool("Bash", "built", command="make build 2>&1 | tail -3")
    long_way_round = f"echo {'x' * 300}\npytest -q && git commit -am 'First'"
    session.tool("Bash", "3 passed\n[tidy 1a2b3c4] First", command=long_way_round)
    session.tool("Bash", "", command='git commit -qam "Quiet one"')
    session.tool("Bash", "[tidy 5d6e7f8] Third\nrejected", failed=True, command="git commit -am Third && git push")
    session.tool("Bash", "nothing to commit", command='git commit -am "Never made" | tail -1')
    receipt = "Command running in background with ID: b7. Output is being written to: /tmp/b7.output"
    call = session.call("Bash", command="make serve", run_in_background=True)
    session.reply(call)
    session.result(call, receipt, toolUseResult={"backgroundTaskId": "b7"})
    session.reads(12)
    return open_path(session.write(tmp_path))


def test_the_state_of_the_work_is_listed_and_outlives_a_checkpoint(worked):
    after = approved(worked)
    work_on(after, 1)
    for opened in (worked, after):
        text = drafter_for(opened).local().text.partition("## Excerpts")[0]
        wanted = [
            *("Changed `new.py`", "`git mv old.py new.py`", "`rm scrap.py`", "`make build`", "On branch `tidy`"),
            *("Commit [tidy 1a2b3c4] First", "Commit (hash not shown) Quiet one", "Commit [tidy 5d6e7f8] Third"),
            *("Last test run passed", "Running job `b7`: `make serve`"),
        ]
        assert [part for part in wanted if text.count(part) != 1] == []
        assert [part for part in ("Changed `old", "Changed `scrap", "junk`", ") Never made") if part in text] == []


def test_a_run_in_the_background_hides_the_pass_before_it(open_path, tmp_path):
    session = working_session()
    session.tool("Bash", "3 passed", command="pytest")
    call = session.call("Bash", command="pytest", run_in_background=True)
    session.reply(call)
    session.result(call, "Command running in background with ID: b1", toolUseResult={"backgroundTaskId": "b1"})
    assert "Last test run" not in drafter_for(open_path(session.write(tmp_path))).local().text
