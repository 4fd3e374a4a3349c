"""A thread that always takes the newest job, so its caller never blocks and no queue grows."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")


class NewestJobThread(Generic[Job]):
    def __init__(self, name: str, work: Callable[[Job], None]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._waiting: Job | None = None
        self._started, self._closed = math.inf, False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> Job | None:
        """Return the job that this one overtakes, which will never be done."""
        with self._changed:
            overtaken, self._waiting = self._waiting, job
            self._changed.notify()
        return overtaken

    def close(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the job in hand."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(timeout)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @property
    def busy_for(self) -> float:
        """The seconds spent on the job in hand, or 0."""
        return max(time.monotonic() - self._started, 0)

    def _run(self) -> None:
        while (job := self._next_job()) is not None:
            self._started = time.monotonic()
            self._work(job)
            self._started = math.inf

    def _next_job(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting is not None or self._closed)
            job, self._waiting = self._waiting, None
            return None if self._closed else job
