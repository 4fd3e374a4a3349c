"""Finds each frame's message on another topic, while both are read in one pass."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from mde_core.geometry.clock import MOST_LATE
from mde_core.io.bag.reader import Message
from mde_core.io.stamps import is_out_of_line

WINDOW = 3  # Messages that are looked at together, so that two which swapped places still pair.


@dataclass(frozen=True)
class Step:
    """A frame, with the stamps of its neighbours."""

    frame: Message
    before: int | None
    following: tuple[int, ...]

    @property
    def after(self) -> int | None:
        return self.following[0] if self.following else None

    @property
    def restarts(self) -> bool:
        return self.before is not None and self.frame.stamp < self.before

    @property
    def is_out_of_line(self) -> bool:
        return is_out_of_line(self.before, self.frame.stamp, self.after)


def steps(frames: Iterator[Message]) -> Iterator[Step]:
    before, ahead = None, deque(islice(frames, MOST_LATE))
    while ahead:
        frame = ahead.popleft()
        ahead.extend(islice(frames, 1))
        yield Step(frame, before, tuple(each.stamp for each in ahead))
        before = frame.stamp


class LaterLaps:
    """Reads ahead in the frames, for stamps that come round again, as in a bag that loops."""

    def __init__(self, frames: Iterator[Message]) -> None:
        self._frames = frames
        self._last: Message | None = None
        self._laps_seen = self._lap = 0
        self._ahead: deque[tuple[int, int, int]] = deque()  # Log time, stamp and lap.

    def claim(self, message: Message, frame: Message, tolerance: int) -> bool:
        """Whether a later lap's frame has the message's stamp, and was logged nearer to it."""
        reach = message.logged + (message.logged - frame.logged)
        while not (self._last and self._last.logged >= reach) and (new := next(self._frames, None)):
            self._laps_seen += bool(self._last and new.stamp < self._last.stamp)
            if self._laps_seen:
                self._ahead.append((new.logged, new.stamp, self._laps_seen))
            self._last = new
        while self._ahead and self._ahead[0][0] <= frame.logged:
            self._lap = self._ahead.popleft()[2]
        return self._laps_seen > self._lap and any(
            lap > self._lap and logged < reach and abs(stamp - message.stamp) <= tolerance
            for logged, stamp, lap in self._ahead
        )


class Partners:
    """One message for one frame: the nearest by header stamp, within a tolerance."""

    def __init__(self, messages: Iterator[Message], laps: LaterLaps, tolerance: int) -> None:
        self._messages, self._laps, self._tolerance = messages, laps, tolerance
        self._window = list(islice(messages, WINDOW))
        self._lag = 0  # From the logging of a frame to that of its partner.
        self._clock_jumped = False
        self.paired = 0
        self.missed = 0  # Messages between the frames so far that belong to none.
        self.smallest_gap = float("inf")

    @property
    def exhausted(self) -> bool:
        return not self._window

    def take(self, step: Step) -> Message | None:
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

    def _advance(self, step: Step) -> Message | None:
        """Drops the messages that no frame will want, and returns the nearest of this lap."""
        frame = step.frame
        self._clock_jumped |= step.restarts

        def gap(message: Message) -> int:
            return abs(message.stamp - frame.stamp)

        while own := [m for m in self._window if not self._laps.claim(m, frame, self._tolerance)]:
            head, nearest = own[0], min(own, key=gap)
            self.smallest_gap = min(self.smallest_gap, gap(nearest))
            is_candidate = head is nearest and gap(head) <= self._tolerance
            if is_candidate or step.is_out_of_line or not self._is_before(head, frame):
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


class Latest:
    """The message in force at each frame. The first also serves the frames before it."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._current, self._next = next(messages, None), next(messages, None)

    def at(self, frame: Message) -> Message | None:
        while self._current and self._next:
            # A camera's CameraInfo often reaches the recorder just after the frame that it is for.
            is_for_frame = self._next.stamp == frame.stamp != self._current.stamp
            if self._next.logged > frame.logged and not is_for_frame:
                break
            self._current, self._next = self._next, next(self._messages, None)
        return self._current
