"""Finds each frame's message on another topic, while both are read in one pass."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from mde_core.geometry.clock import mark_stamps
from mde_core.io.bag.reader import Message
from mde_core.utils.units import NANOSECONDS

WINDOW = 3  # Messages that are looked at together, so that two which swapped places still pair.


@dataclass(frozen=True)
class FrameStep:
    """A frame, with the stamps of its neighbours."""

    frame: Message
    before: int | None
    after: int | None
    is_wild: bool
    restarts: bool  # Whether it begins a new clock epoch.

    @property
    def is_out_of_order(self) -> bool:
        """Whether its stamp is wild, or it has overtaken the next frame."""
        if self.before is None or self.after is None:
            return self.is_wild
        return self.is_wild or self.before <= self.after < self.frame.stamp


def steps(frames: Iterator[Message]) -> Iterator[FrameStep]:
    marked = mark_stamps(frames, lambda frame: frame.stamp / NANOSECONDS)
    before = None
    for this, following in pairwise(chain(marked, [None])):
        assert this is not None
        frame, is_wild, restarts = this
        yield FrameStep(frame, before, following[0].stamp if following else None, is_wild, restarts)
        before = frame.stamp


class EpochLookahead:
    """Reads ahead in the frames, for stamps that come round again, as in a bag that loops."""

    def __init__(self, frames: Iterator[Message]) -> None:
        self._steps = steps(frames)
        self._last: Message | None = None
        self._epochs_seen = self._epoch = 0
        self._ahead: deque[tuple[int, int, int]] = deque()  # Log time, stamp and epoch.

    def is_later(self, message: Message, frame: Message, tolerance: int) -> bool:
        """Whether a later epoch's frame has the message's stamp, and was logged nearer to it."""
        reach = message.logged + (message.logged - frame.logged)
        while not (self._last and self._last.logged >= reach) and (step := next(self._steps, None)):
            new = step.frame
            self._epochs_seen += step.restarts
            if self._epochs_seen:
                self._ahead.append((new.logged, new.stamp, self._epochs_seen))
            self._last = new
        while self._ahead and self._ahead[0][0] <= frame.logged:
            self._epoch = self._ahead.popleft()[2]
        return self._epochs_seen > self._epoch and any(
            epoch > self._epoch and logged < reach and abs(stamp - message.stamp) <= tolerance
            for logged, stamp, epoch in self._ahead
        )


class StampMatcher:
    """Gives each frame the message with the nearest header stamp, within a tolerance in ns."""

    def __init__(
        self, messages: Iterator[Message], lookahead: EpochLookahead, tolerance: int
    ) -> None:
        self._messages, self._lookahead, self._tolerance = messages, lookahead, tolerance
        self._window = list(islice(messages, WINDOW))
        self._lag = 0  # From the logging of a frame to that of its match.
        self._clock_jumped = False
        self.paired = 0
        self.missed = 0  # Messages between the frames so far that belong to none.
        self.smallest_gap = float("inf")

    @property
    def exhausted(self) -> bool:
        return not self._window

    def take(self, step: FrameStep) -> Message | None:
        frame, nearest = step.frame, self._advance(step)
        if nearest is None or (gap := abs(nearest.stamp - frame.stamp)) > self._tolerance:
            return None
        # Frames that share a stamp cannot be told apart, and a better match may be the next frame.
        if frame.stamp in (step.before, step.after):
            return None
        if step.after is not None and abs(nearest.stamp - step.after) < gap:
            return None
        self._lag, self._clock_jumped = nearest.logged - frame.logged, False
        self._remove(nearest)
        self.paired += 1
        return nearest

    def _advance(self, step: FrameStep) -> Message | None:
        """Drop the messages that no frame will want, and return the nearest of this epoch."""
        frame = step.frame
        self._clock_jumped |= step.restarts

        def gap(message: Message) -> int:
            return abs(message.stamp - frame.stamp)

        while own := [
            m for m in self._window if not self._lookahead.is_later(m, frame, self._tolerance)
        ]:
            head, nearest = own[0], min(own, key=gap)
            self.smallest_gap = min(self.smallest_gap, gap(nearest))
            is_candidate = head is nearest and gap(head) <= self._tolerance
            if is_candidate or step.is_out_of_order or not self._is_before(head, frame):
                return nearest
            self._remove(head)
            self.missed += step.before is not None
        return None

    def _is_before(self, message: Message, frame: Message) -> bool:
        if self._clock_jumped:  # As in a bag that looped: until a pair, stamps give no order.
            return message.logged - self._lag < frame.logged
        return message.stamp < frame.stamp

    def _remove(self, message: Message) -> None:
        self._window += islice(self._messages, 1)
        self._clock_jumped |= any(a.stamp > b.stamp for a, b in pairwise(self._window))
        self._window.remove(message)
