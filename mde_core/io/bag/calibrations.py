"""Replays a bag's CameraInfo topic into the matcher that the node uses."""

from collections.abc import Iterator

from mde_core.geometry.camera import Camera
from mde_core.io.bag.reader import Message
from mde_core.io.messages.camera_info import CameraInfoMatcher, NoCalibration, read_calibration
from mde_core.utils.errors import CalibrationError, InputError
from mde_core.utils.units import NANOSECONDS


class RecordedCalibration:
    """Gives each frame of a bag, in the order of logging, the calibration that it had live.

    Unlike the node it can look ahead, so the first message also serves the frames before it.
    """

    def __init__(self, messages: Iterator[Message], topic: str, rectified: bool) -> None:
        self._messages, self._topic, self._rectified = messages, topic, rectified
        self._matcher = CameraInfoMatcher(topic)
        self._last_stamp: int | None = None
        self._next = next(messages, None)

    def at(self, frame: Message, restarts: bool = False) -> Camera | NoCalibration:
        """`restarts` says that the frame begins a new clock epoch, whose stamps may repeat."""
        if restarts:
            self._matcher.forget_stamps()
        while self._next and self._has_arrived(self._next, frame):
            self._matcher.add(self._next.stamp / NANOSECONDS, self._decode(self._next))
            self._last_stamp, self._next = self._next.stamp, next(self._messages, None)
        try:
            return self._matcher.match(frame.stamp / NANOSECONDS)
        except CalibrationError as error:
            return NoCalibration(str(error), is_fault=True)

    def _has_arrived(self, info: Message, frame: Message) -> bool:
        # A camera's CameraInfo often reaches the recorder just after the frame that it is for.
        is_own = info.stamp == frame.stamp != self._last_stamp
        return is_own or info.logged <= frame.logged or self._last_stamp is None

    def _decode(self, info: Message) -> Camera | NoCalibration:
        try:
            return read_calibration(info.read(), self._topic, self._rectified)
        except InputError as error:
            return NoCalibration(f"on {self._topic}, {error}", is_fault=True)
