"""Spreads jobs over the cores, and keeps their order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

from mde_core.utils.errors import MdeError
from mde_core.utils.memory import reuse_freed_memory
from mde_core.utils.program import stop_if_asked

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
        try:
            for job in jobs:
                stop_if_asked()
                pending.append(pool.submit(work, job))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C does not wait for jobs not yet begun.


def in_processes(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """As `map`, in processes: for work that is mostly Python. It must be picklable."""
    context, count = multiprocessing.get_context("spawn"), min(cores(), len(jobs))
    lifeline, held = context.Pipe(duplex=False)
    # On an error the lifeline is dropped first, so that nothing waits for jobs under way.
    with lifeline, ProcessPoolExecutor(count, context, _start_worker, (lifeline,)) as pool, held:
        pending = deque(pool.submit(_on_one_core, work, job) for job in jobs)
        try:
            while pending:
                yield pending.popleft().result()
        except BrokenProcessPool as error:
            raise MdeError("a worker died; if memory ran out, use fewer cores") from error
        pool.shutdown()


def _start_worker(lifeline: Connection) -> None:
    def end_with_the_parent() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    reuse_freed_memory()


def _on_one_core(work: Callable[[Job], Result], job: Job) -> Result:
    # Only now are the work's own libraries loaded.
    threadpool_limits(1)
    cv2.setNumThreads(1)
    return work(job)
