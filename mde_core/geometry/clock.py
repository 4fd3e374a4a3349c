"""The one rule for stamps that do not rise, for frames and for poses.

A stamp is late if its message was overtaken by the next few. It is wild if it is simply wrong, and
the stream goes on from the stamp before it. Otherwise time has started again, as in a bag that
loops, and a new clock epoch begins.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

import numpy as np

from mde_core.utils.arrays import Array

LONGEST_SWAP = 0.25  # Seconds by which a message may be overtaken.
MOST_LATE = 3  # Messages in a row.
LEAP = 1.0  # Seconds. A longer step may be a wrong stamp.
Item = TypeVar("Item")


class Clock:
    """Follows a stream's stamps, in seconds. Swapped messages and one far-future stamp pass."""

    def __init__(self) -> None:
        self.newest = self._first = -math.inf
        self._before_leap, self._period, self._late = math.inf, 0.0, 0

    def restarts(self, seconds: float) -> bool:
        """Take the next stamp, and say whether it begins a new clock epoch."""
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
        return self.is_far_back(seconds) or seconds > self.newest + LEAP

    def is_far_back(self, seconds: float) -> bool:
        """Whether a stamp lies further back than that of a message which was overtaken."""
        # In a slow stream, a message that is overtaken lies half the last step back.
        return seconds < self.newest - max(LONGEST_SWAP, 0.6 * min(self._period, 2 * LEAP))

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


def mark_stamps(
    items: Iterable[Item], seconds_of: Callable[[Item], float]
) -> Iterator[tuple[Item, bool, bool]]:
    """Yield each item of a recording, whether its stamp is wild, and whether it begins an epoch."""
    clock, before, rest = Clock(), None, iter(items)
    ahead = deque(islice(rest, MOST_LATE))
    while ahead:
        item = ahead.popleft()
        ahead.extend(islice(rest, 1))
        seconds = seconds_of(item)
        wild = is_wild(before, seconds, map(seconds_of, ahead))
        before = before if wild else seconds
        yield item, wild, not wild and clock.restarts(seconds)


def wild_stamps(times: Array) -> Array:
    """Return the mask of the wild stamps among N seconds."""
    if not (np.diff(times) < -LONGEST_SWAP).any():  # A log may have millions of rows.
        return np.zeros(len(times), bool)
    return np.array([wild for _, wild, _ in mark_stamps(times.tolist(), float)])


class WildStampFilter(Generic[Item]):
    """Applies `is_wild` to a live stream, holding an item back only while its stamp is in doubt."""

    def __init__(self) -> None:
        self.held: list[Item] = []
        self._stamps: list[float] = []
        self._before: float | None = None

    def push(self, seconds: float, item: Item) -> list[Item]:
        """Take the next item, and return those that are now known not to be wild."""
        self.held.append(item)
        self._stamps.append(seconds)
        passed = []
        while self._stamps:
            before, (stamp, *following) = self._before, self._stamps
            wild = is_wild(before, stamp, following)
            is_certain = before is not None and (wild or abs(stamp - before) <= LONGEST_SWAP)
            if not is_certain and len(following) < MOST_LATE:
                break
            if not wild:
                passed.append(self.held[0])
                self._before = stamp
            del self.held[0], self._stamps[0]
        return passed
