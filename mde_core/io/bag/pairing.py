"""Finds each frame's message on another topic, while both are read in one pass."""

from collections.abc import Iterator
from itertools import islice, pairwise

from mde_core.io.bag.reader import Message

WINDOW = 3  # Messages that are looked at together, so that two which swapped places still pair.


class Partners:
    """One message for one frame: the nearest by header stamp, within a tolerance."""

    def __init__(self, messages: Iterator[Message], tolerance: int) -> None:
        self._messages, self._tolerance = messages, tolerance
        self._window = list(islice(messages, WINDOW))
        self._previous: Message | None = None
        self._lag = 0  # From the logging of a frame to that of its partner.
        self._clock_jumped = False
        self.paired = 0
        self.missed = 0  # Messages between the frames so far that belong to none.
        self.smallest_gap = float("inf")

    @property
    def exhausted(self) -> bool:
        return not self._window

    def take(self, frame: Message, upcoming: Message | None) -> Message | None:
        previous, self._previous = self._previous, frame
        self._clock_jumped |= previous is not None and frame.stamp < previous.stamp

        def gap(message: Message) -> int:
            return abs(message.stamp - frame.stamp)

        while self._window:
            head, nearest = self._window[0], min(self._window, key=gap)
            self.smallest_gap = min(self.smallest_gap, gap(nearest))
            is_candidate = head is nearest and gap(head) <= self._tolerance
            if is_candidate or not self._is_before(head, frame):
                break
            self._remove(head)
            self.missed += previous is not None
        if self.exhausted or gap(nearest) > self._tolerance:
            return None
        # Frames that share a stamp cannot be told apart, and a better match may be the next frame.
        if previous and previous.stamp == frame.stamp:
            return None
        if upcoming and (
            upcoming.stamp == frame.stamp or abs(nearest.stamp - upcoming.stamp) < gap(nearest)
        ):
            return None
        self._lag, self._clock_jumped = nearest.logged - frame.logged, False
        self._remove(nearest)
        self.paired += 1
        return nearest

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
