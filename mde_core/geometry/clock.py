"""The one rule for when a stream's time has started again, as in a bag that loops."""

import math
from collections.abc import Iterable

LONGEST_SWAP = 0.25  # Seconds by which a message may be overtaken.
MOST_LATE = 3  # Messages in a row.
LEAP = 1.0  # Seconds. A longer step may be a wrong stamp.


class Clock:
    """Follows a stream's stamps, in seconds. Swapped messages and one far-future stamp pass."""

    def __init__(self) -> None:
        self.newest = self._first = -math.inf
        self._before_leap, self._period, self._late = math.inf, 0.0, 0

    def restarts(self, seconds: float) -> bool:
        """Takes the next stamp, and says whether it begins a new clock epoch."""
        if self._before_leap <= seconds <= self._before_leap + LEAP < self.newest:
            self.newest, self._period = self._before_leap, 0.0
        if self.newest == -math.inf:
            self._start_at(seconds)
        elif seconds >= self.newest:
            self._before_leap = self.newest if self.is_far(seconds) else math.inf
            self.newest, self._period, self._late = seconds, seconds - self.newest, 0
        elif self.is_far(seconds) or self._late == MOST_LATE or seconds <= self._first:
            self._start_at(seconds)
            return True
        else:
            self._late += 1
        return False

    def is_far(self, seconds: float) -> bool:
        """Whether a stamp lies too far from the newest to be one of its neighbours."""
        # In a slow stream, a message that is overtaken lies half the last step back.
        back = max(LONGEST_SWAP, 0.6 * min(self._period, 2 * LEAP))
        return not self.newest - back <= seconds <= self.newest + LEAP

    def _start_at(self, seconds: float) -> None:
        self.newest = self._first = seconds
        self._before_leap, self._period, self._late = math.inf, 0.0, 0


def is_wild(before: float | None, seconds: float, following: Iterable[float]) -> bool:
    """Whether a recorded stamp is simply wrong: those that follow go on from the one before it."""
    if before is None:
        earlier = [after < seconds - LEAP for after in following]
        return 2 * sum(earlier) > len(earlier)
    if abs(seconds - before) <= LONGEST_SWAP:
        return False
    return any(
        before < after and not before - LONGEST_SWAP <= seconds <= after + LONGEST_SWAP
        for after in following
    )
