"""Output of pytest, built from the tests that the imaginary project holds at that moment."""

import random
import re
from dataclasses import dataclass

from .project import Project
from .tools import bash
from .transcript import Call


@dataclass(frozen=True)
class Failure:
    test: str
    line: str  # The start of the statement that fails.
    explanation: str
    log: str = ""
    error: str = "AssertionError"


def pytest(project: Project, target: str, options: str = "-q", *failures: Failure) -> Call:
    command = f"uv run pytest {target} {options}"
    rng = random.Random(command + str(sum(map(len, project.files.values()))))
    folder, _, only = target.partition("::")
    tests = [
        (path, name)
        for path in project.matching(f"{folder}*")
        for name in re.findall(r"^def (test_\w+)", project.files[path], flags=re.MULTILINE)
        if name.startswith(only)
    ]
    failed = {failure.test for failure in failures}
    repeats = int(found[1]) if (found := re.search(r"--count (\d+)", options)) else 1
    runs = [(path, name, f"[{n + 1}-{repeats}]" * (repeats > 1)) for path, name in tests for n in range(repeats)]
    # A repeated test is flaky, so only one of its runs fails.
    bad = {rng.choice([run for run in runs if run[1] == name]) for name in sorted(failed)}
    total = len(runs)
    if "-x" in options.split():
        runs = list(bad)
    seed = found[1] if (found := re.search(r"seed=(\d+)", options)) else rng.randrange(10**9)
    lines = []
    if "-v" in options.split():
        lines += [
            " test session starts ".center(80, "="),
            "platform linux -- Python 3.12.8, pytest-8.3.4, pluggy-1.5.0",
            f"Using --randomly-seed={seed}",
            f"rootdir: {project.root}",
            f"collected {len(runs)} items\n",
        ]
        rank = {path: rng.random() for path, _ in tests}
        runs.sort(key=lambda run: (rank[run[0]], rng.random()))
        for done, run in enumerate(runs, 1):
            verdict = "FAILED" if run in bad else "PASSED"
            lines.append(f"{run[0]}::{run[1]}{run[2]} {verdict} [{100 * done // len(runs):3}%]")
    else:
        dots = "".join("F" if run in bad else "." for run in runs)
        for start in range(0, len(dots), 72):
            lines.append(f"{dots[start : start + 72]:72} [{100 * min(start + 72, len(dots)) // total:3}%]")
    if failures:
        where = {name: (path, suffix) for path, name, suffix in bad}
        lines.append(" FAILURES ".center(80, "="))
        for failure in failures:
            lines += _traceback(project, failure, *where[failure.test])
        lines.append(" short test summary info ".center(80, "="))
        for failure in failures:
            path, suffix = where[failure.test]
            lines.append(f"FAILED {path}::{failure.test}{suffix} - {failure.explanation.splitlines()[0]}")
    seconds = 0.8 + len(runs) * rng.uniform(0.09, 0.13)
    counts = {"failed": len(bad), "passed": len(runs) - len(bad)}
    lines.append(", ".join(f"{n} {word}" for word, n in counts.items() if n) + f" in {seconds:.2f}s")
    return bash(command, f"Run {only or folder}", "\n".join(lines), int(bool(failures)), seconds)


def _traceback(project: Project, failure: Failure, path: str, suffix: str) -> list[str]:
    source = project.files[path].splitlines()
    start = next(n for n, line in enumerate(source) if line.startswith(f"def {failure.test}("))
    stop = next(n for n in range(start, len(source)) if source[n].strip().startswith(failure.line))
    return [
        f" {failure.test}{suffix} ".center(80, "_") + "\n",
        *(f"    {line}" for line in source[start:stop]),
        f">   {source[stop]}",
        *(f"E       {line}" for line in failure.explanation.splitlines()),
        f"\n{path}:{stop + 1}: {failure.error}",
        *([" Captured log call ".center(80, "-"), failure.log] if failure.log else []),
    ]
