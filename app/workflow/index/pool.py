"""Runs a function on every core."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_WORKERS = 8  # each takes some 60 MiB


def cores() -> int:
    """Returns 1 inside a worker, which starts none of its own."""
    if multiprocessing.parent_process():
        return 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_WORKERS)


def in_parallel(function: Callable[[Job], Result], jobs: Sequence[Job]) -> Generator[Result, None, None]:
    """Yields the results in the order of the jobs. Closing the generator ends the workers."""
    done = 0
    lifeline, our_end = multiprocessing.Pipe(duplex=False)
    with suppress(BrokenExecutor, NotImplementedError, OSError), lifeline:
        with _starting_processes():
            pool = ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn"), _start_worker, (lifeline,))
            futures = [pool.submit(function, job) for job in jobs]
        with pool, our_end:
            while futures:
                yield futures.pop(0).result()
                done += 1
    yield from map(function, jobs[done:])  # where a worker could not start, or was killed


@contextmanager
def _starting_processes() -> Iterator[None]:
    """Keeps the modules of the person's project from shadowing Python's, and warnings off their terminal."""
    before = os.environ.copy()
    os.environ.update(PYTHONSAFEPATH="1", PYTHONWARNINGS="ignore")
    try:
        with redirect_stderr(sys.__stderr__):  # a process inherits it, and Textual's stand-in is no file
            yield
    finally:
        for name in ("PYTHONSAFEPATH", "PYTHONWARNINGS"):
            os.environ.pop(name, None)
        os.environ.update(before)


def _start_worker(lifeline: Connection) -> None:
    def end_with_parent() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000, 20, 100)
    threading.Thread(target=end_with_parent, daemon=True).start()
