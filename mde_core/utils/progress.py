"""Progress in words, for terminals and logs alike."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial

# Hears what a slow job is doing, perhaps the same words many times. It may raise to stop the job.
Progress = Callable[[str], None]
PERIOD = 3.0


class Throttled:
    """Passes on a new stage at once, and news within one (after its colon) only now and then."""

    def __init__(self, say: Progress | None = None) -> None:
        self._say = say or partial(print, file=sys.stderr)
        self._stage, self._due = "", -math.inf

    def __call__(self, text: str) -> None:
        stage = text.partition(":")[0]
        if stage != self._stage or time.monotonic() >= self._due:
            self._stage, self._due = stage, time.monotonic() + PERIOD
            self._say(text)
