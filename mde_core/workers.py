"""Spreads jobs over the cores, and keeps their order."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

from mde_core.errors import MdeError
from mde_core.memory import reuse_freed_memory

Job = TypeVar("Job")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def in_threads(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int, ahead: int
) -> Iterator[Result]:
    """As `map`, with at most `ahead` results made before they are asked for."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def in_processes(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """As `map`, in processes: for work that is mostly Python. It must be picklable."""
    count = min(cores(), len(jobs))
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield from pool.map(work, jobs)
    except BrokenProcessPool as error:
        raise MdeError("a worker died; if memory ran out, use fewer cores with taskset") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    # Each core has a process of its own.
    threadpool_limits(1)
    cv2.setNumThreads(1)
    reuse_freed_memory()
