"""Matches CameraInfo messages to frames, by one rule for the node and for bags."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from mde_core.geometry.camera import Camera
from mde_core.io.messages.images import decode_camera_info, is_calibrated
from mde_core.utils.errors import CalibrationError

HISTORY = 64  # Messages that a frame can still be matched to.
CHANGE_MARGIN = 0.1  # Seconds on either side of a change, in which the latest cannot be trusted.


@dataclass(frozen=True)
class NoCalibration:
    """Why there is no camera. A driver that was never calibrated sends zeros, which is no fault."""

    reason: str
    is_fault: bool = False


def read_calibration(message: Any, topic: str, rectified: bool) -> Camera | NoCalibration:
    """Decode a CameraInfo. With `rectified` its P holds, and not its K and D."""
    try:
        return decode_camera_info(message, rectified)
    except CalibrationError as error:
        return NoCalibration(f"on {topic}, {error}", is_calibrated(message))


class CameraInfoMatcher:
    """A frame gets the calibration with its own stamp, or else the latest. Stamps are seconds."""

    def __init__(self, topic: str) -> None:
        self.latest: Camera | NoCalibration = NoCalibration(f"none came on {topic}")
        self._recent: deque[tuple[float, Camera | NoCalibration]] = deque(maxlen=HISTORY)

    def add(self, stamp: float, calibration: Camera | NoCalibration) -> None:
        """Take the next message, in the order of arrival."""
        self.latest = calibration
        self._recent.append((stamp, calibration))

    def forget_stamps(self) -> None:
        """Call this for another camera, whose frames may repeat the last one's stamps."""
        self._recent.clear()

    def with_stamp(self, stamp: float) -> Camera | NoCalibration | None:
        """The newest calibration with exactly this stamp."""
        return next((each for at, each in reversed(self._recent) if at == stamp), None)

    def match(
        self, stamp: float, at_arrival: Camera | NoCalibration | None = None
    ) -> Camera | NoCalibration:
        """The calibration of a frame. `at_arrival` was the latest when the frame came.

        Raises CalibrationError for a frame that may belong to either side of a change.
        """
        if own := self.with_stamp(stamp):
            return own
        near = [each for at, each in self._recent if abs(at - stamp) < CHANGE_MARGIN]
        candidates = {each for each in (at_arrival, *near) if isinstance(each, Camera)}
        if isinstance(self.latest, Camera) and candidates - {self.latest}:
            raise CalibrationError("the calibration changed as the frame arrived")
        return self.latest
