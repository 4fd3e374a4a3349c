"""Follows `camera_info` live, where topics arrive in any order and cameras are replaced."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from sensor_msgs.msg import CameraInfo

from mde_core.geometry.camera import Camera
from mde_core.io.messages.camera_info import CameraInfoMatcher, NoCalibration, read_calibration
from mde_core.model.card import ModelCard
from mde_core.utils.errors import CalibrationError
from mde_ros.messages import seconds_of

OWN_WAIT = 0.02  # Seconds. A driver sends a frame's own CameraInfo just before or after it.
NEW_CAMERA_WAIT, NEW_PUBLISHER_WAIT = 0.4, 1.0  # Seconds.
PROCESS_ID = 12  # DDS starts a publisher's id with this many bytes of its process's.


class LiveCalibration:
    """Adds to `CameraInfoMatcher` what only a live node has: waiting, and the publishers' ids.

    The executor's thread updates it, and the worker's thread may query it.
    """

    def __init__(self, topic: str, card: ModelCard, rectified: bool = False) -> None:
        self._topic, self._card, self._rectified = topic, card, rectified
        self._changed = threading.Condition()
        self._matcher = CameraInfoMatcher(topic)
        self._frame_stamps: deque[float] = deque(maxlen=16)
        self._is_paired = self._is_faulty = False
        self._cameras: set[bytes] = set()
        self._publishers: set[bytes] = set()
        self._silent: set[bytes] = set()  # Publishers that appeared after the latest message.
        self._sources: set[bytes] = set()  # Publishers that may have sent the latest message.
        self._new_cameras: set[bytes] = set()
        self._replaced: set[bytes] = set()  # The processes of the cameras before the new ones.
        self._publisher_due = -math.inf
        self._camera_due: float | None = None  # Set while a new camera has had no CameraInfo.

    def update_publishers(self, cameras: set[bytes], publishers: set[bytes]) -> None:
        """Take the ids of the present publishers of frames, and of CameraInfo."""
        with self._changed:
            if new := publishers - self._publishers:
                self._publisher_due = time.monotonic() + NEW_PUBLISHER_WAIT
            self._publishers, self._silent = publishers, (self._silent | new) & publishers
            if self._cameras and (arrived := cameras - self._cameras):
                self._camera_due = time.monotonic() + NEW_CAMERA_WAIT
                self._matcher.forget_stamps()
                self._is_faulty &= bool(publishers)
                self._new_cameras = arrived
                self._replaced = _processes(self._cameras) - _processes(arrived)
            self._cameras = cameras or self._cameras

    def add(self, message: CameraInfo) -> None:
        calibration = read_calibration(message, self._topic, self._rectified)
        with self._changed:
            self._matcher.add(stamp := seconds_of(message), calibration)
            self._is_faulty = isinstance(calibration, NoCalibration) and calibration.is_fault
            self._sources = self._silent or self._sources & self._publishers or self._publishers
            self._silent, self._camera_due = set(), None
            self._is_paired |= stamp in self._frame_stamps
            self._changed.notify()

    def current(self) -> Camera | None:
        """The camera in force. None if there is none and the model can do without."""
        with self._changed:
            return self._usable(self._in_force())

    def for_frame(self, stamp: float) -> Callable[[], Camera | None]:
        """Call this as a frame arrives, and call the result when the frame is processed."""
        with self._changed:
            at_arrival = self._in_force()
            self._frame_stamps.append(stamp)

        def resolve() -> Camera | None:
            with self._changed:
                wait = OWN_WAIT * self._is_paired
                own = self._changed.wait_for(lambda: self._matcher.with_stamp(stamp), wait)
                self._is_paired = own is not None
                if own is None and isinstance(latest := self._in_force(), NoCalibration):
                    return self._usable(latest)
                return self._usable(self._matcher.match(stamp, at_arrival))

        return resolve

    def why_none(self) -> str:
        """Why `current` gave None, with what to do about it."""
        with self._changed:
            latest = self._in_force()
        return _advice(latest) if isinstance(latest, NoCalibration) else "no calibration"

    def _in_force(self) -> Camera | NoCalibration:
        """The latest calibration, unless it may be that of a camera that has been replaced."""
        latest, due = self._matcher.latest, self._camera_due
        if due is None or isinstance(latest, NoCalibration):
            return latest
        # A driver that crashed stays in the graph for a while.
        replaced = self._replaced if self._new_cameras & self._cameras else set()
        sources = _processes(self._sources & self._publishers) - replaced
        if sources and not self._silent and time.monotonic() > due:
            return latest
        return NoCalibration(
            f"the camera changed, and no CameraInfo has come on {self._topic} since"
        )

    def _usable(self, calibration: Camera | NoCalibration) -> Camera | None:
        if isinstance(calibration, Camera):
            return calibration
        # A calibration that is on its way, or unusable, may be another scope's.
        due = max(self._publisher_due, self._camera_due or -math.inf)
        is_uncertain = self._is_faulty or time.monotonic() < due
        if self._card.needs_calibration or (self._card.scope and is_uncertain):
            raise CalibrationError(_advice(calibration))
        return None


def _processes(publishers: set[bytes]) -> set[bytes]:
    return {gid[:PROCESS_ID] for gid in publishers}


def _advice(missing: NoCalibration) -> str:
    return (
        f"no calibration: {missing.reason}. Publish a calibrated CameraInfo, or set camera_file, "
        "or fov_deg for a rough one"
    )
