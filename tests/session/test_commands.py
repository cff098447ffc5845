"""What a shell command does is read from all of it, and never from text that it only carries."""

import pytest

from ctxvet.session import commands

MESSAGE = 'git commit -m "$(cat <<\'EOF\'\nSay "why";\npytest passes\nEOF\n)"'


@pytest.mark.parametrize(
    ("command", "program", "runs_tests", "commits"),
    [
        ("cd app && uv run --with httpx pytest -q 2>&1 | tail", "pytest", True, False),
        ("echo start\nCI=1 timeout 60 python3 -m pytest", "pytest", True, False),
        (f"cd {'deep/' * 100} && go test ./...", "go", True, False),
        ("bash -lc 'pnpm --filter web run test:unit'", "pnpm", True, False),
        ("docker compose exec web pytest", "docker", True, False),
        ("make -C core clean test", "make", True, False),
        ("grep pytest setup.cfg", "grep", False, False),
        ("uv run --with pytest python tool.py", "python", False, False),
        ("pytest --collect-only", "pytest", False, False),
        ("npm install test", "npm", False, False),
        ("echo 'a; pytest' # then git commit", "echo", False, False),
        ("cat > run.sh <<EOF\npytest\ngit commit\nEOF\nls", "cat", False, False),
        (f"git add {'file.py ' * 100} && git -C app commit -m done", "git", False, True),
        (MESSAGE, "git", False, True),
        (f"{MESSAGE} && cargo test", "git", True, True),
        ("git log --grep commit", "git", False, False),
    ],
)
def test_what_a_command_does(command, program, runs_tests, commits):
    assert commands.main_program(command) == program
    assert (commands.runs_tests(command), commands.commits(command)) == (runs_tests, commits)


def test_a_lookup_of_what_left_the_context():
    assert commands.recalls("/opt/bin/ctxvet search plums | head")
    assert not commands.recalls("grep 'ctxvet show' notes.md")


@pytest.mark.parametrize(
    "output",
    [
        "# pass 3\n# fail 1",
        "ok 1 weighs\nnot ok 2 tares",
        "3 passed\n  py311: FAIL code 1",
        "Tests run: 4, Failures: 1, Errors: 0",
        "Failed!  - Failed:     1, Passed:     3",
        "75% tests passed, 1 tests failed out of 4",
    ],
)
def test_a_failure_in_each_runners_words(output):
    assert commands.TEST_FAILURE.search(output)
    assert not commands.TEST_FAILURE.search("# fail 0\nTests run: 4, Failures: 0\n0 tests failed out of 4")
