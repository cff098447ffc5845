"""Runs a function on every core.

`multiprocessing` would not do: it cannot start under Textual, and its workers outlive a parent that was killed.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_WORKERS = 8  # each takes some 60 MiB
_WORKER_FLAG = "CTXVET_WORKER"


def cores() -> int:
    """1 inside a worker."""
    if _WORKER_FLAG in os.environ:
        return 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_WORKERS)


def in_parallel(function: Callable[[Job], Result], jobs: Sequence[Job]) -> Generator[Result, None, None]:
    """In the order of the jobs. Closing the generator ends the workers."""
    workers = _Workers()
    threads = ThreadPoolExecutor(cores())
    try:
        yield from threads.map(partial(workers.run, function), jobs)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        workers.end()


class _Workers:
    """A process for each thread that asks."""

    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()
        self._has_ended = False

    def run(self, function: Callable[[Job], Result], job: Job) -> Result:
        """Where the worker fails, the job runs here, and so raises what it would have raised."""
        try:
            process = self._own_process()
            assert process.stdin and process.stdout
            pickle.dump((function, job), process.stdin)
            process.stdin.flush()
            result: Result = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            if self._has_ended:
                raise
            return function(job)
        return result

    def _own_process(self) -> "subprocess.Popen[bytes]":
        thread = threading.get_ident()
        with self._lock:
            if self._has_ended:
                raise EOFError
            if thread not in self._processes:
                self._processes[thread] = subprocess.Popen(
                    # -P keeps the modules of the project that we were started in from being imported.
                    [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {_WORKER_FLAG: "1"},
                )
            return self._processes[thread]

    def end(self) -> None:
        with self._lock:
            self._has_ended = True
        for process in self._processes.values():
            process.kill()
            with suppress(OSError), process:  # closes its pipes, and waits
                pass


def _serve() -> None:
    """Until the parent closes the pipe, or dies."""
    gc.set_threshold(50_000, 20, 100)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, job = pickle.load(sys.stdin.buffer)
        pickle.dump(function(job), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
