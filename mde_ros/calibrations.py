"""Which CameraInfo holds for a frame. Topics arrive in any order, and cameras are replaced."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from sensor_msgs.msg import CameraInfo

from mde_core.geometry.camera import Camera
from mde_core.io.messages.images import decode_camera_info, is_calibrated
from mde_core.model.card import ModelCard
from mde_core.utils.errors import CalibrationError
from mde_ros.messages import seconds_of

OWN_WAIT = 0.02  # A driver sends a frame's own CameraInfo just before or after it.
NEAR = 0.1  # A frame with none of its own is dropped this close to a change.
NEW_CAMERA_WAIT, NEW_PUBLISHER_WAIT = 0.4, 1.0
PROCESS_ID = 12  # DDS starts a publisher's id with this many bytes of its process's.
Heard = Camera | str  # A calibration, or why there is none.


class Calibrations:
    """The executor tells it what comes. The worker thread may ask."""

    def __init__(self, topic: str, card: ModelCard, rectified: bool = False) -> None:
        self._topic, self._card, self._rectified = topic, card, rectified
        self._changed = threading.Condition()
        self._latest: Heard = f"none came on {topic}"
        self._recent: deque[tuple[float, Heard]] = deque(maxlen=64)
        self._frame_stamps: deque[float] = deque(maxlen=16)
        self._is_paired = self._is_unreadable = False
        self._cameras: set[bytes] = set()
        self._publishers: set[bytes] = set()
        self._unheard: set[bytes] = set()
        self._sources: set[bytes] = set()  # Those that may have sent the latest.
        self._newcomers: set[bytes] = set()
        self._replaced: set[bytes] = set()  # The processes of the cameras before the newcomers.
        self._publisher_due = -math.inf
        self._camera_due: float | None = None  # Set while a new camera has had no CameraInfo.

    def see(self, cameras: set[bytes], publishers: set[bytes]) -> None:
        """The ids of those who now publish frames, and CameraInfo."""
        with self._changed:
            if new := publishers - self._publishers:
                self._publisher_due = time.monotonic() + NEW_PUBLISHER_WAIT
            self._publishers, self._unheard = publishers, (self._unheard | new) & publishers
            if self._cameras and (arrived := cameras - self._cameras):
                self._camera_due = time.monotonic() + NEW_CAMERA_WAIT
                self._recent.clear()
                self._is_unreadable &= bool(publishers)
                self._newcomers = arrived
                self._replaced = _processes(self._cameras) - _processes(arrived)
            self._cameras = cameras or self._cameras

    def take(self, message: CameraInfo) -> None:
        heard: Heard
        try:
            heard = decode_camera_info(message, self._rectified)
        except CalibrationError as error:
            heard = f"on {self._topic}, {error}"
        with self._changed:
            self._latest, self._camera_due = heard, None
            self._is_unreadable = isinstance(heard, str) and is_calibrated(message)
            self._sources = self._unheard or self._sources & self._publishers or self._publishers
            self._unheard = set()
            self._recent.append((stamp := seconds_of(message), heard))
            self._is_paired |= stamp in self._frame_stamps
            self._changed.notify()

    def now(self) -> Camera | None:
        """None if there is none and the model can do without."""
        with self._changed:
            return self._usable(self._in_force())

    def for_frame(self, stamp: float) -> Callable[[], Camera | None]:
        """Call this as the frame arrives, and the result when its turn comes."""
        with self._changed:
            at_arrival = self._in_force()
            self._frame_stamps.append(stamp)

        def own() -> Heard | None:
            return dict(self._recent).get(stamp)

        def resolve() -> Camera | None:
            with self._changed:
                found = self._changed.wait_for(own, OWN_WAIT * self._is_paired)
                self._is_paired = found is not None
                if found:
                    return self._usable(found)
                latest = self._in_force()
                near = [heard for at, heard in self._recent if abs(at - stamp) < NEAR]
                rivals = {each for each in (at_arrival, *near) if isinstance(each, Camera)}
                if isinstance(latest, Camera) and rivals - {latest}:
                    raise CalibrationError("the calibration changed as the frame arrived")
                return self._usable(latest)

        return resolve

    def why_none(self) -> str:
        with self._changed:
            return _advice(self._in_force())

    def _in_force(self) -> Heard:
        # A driver that crashed stays in the graph for a while.
        replaced = self._replaced if self._newcomers & self._cameras else set()
        sources = _processes(self._sources & self._publishers) - replaced
        due, stays = self._camera_due, sources and not self._unheard
        if due is None or isinstance(self._latest, str) or (stays and time.monotonic() > due):
            return self._latest
        return f"the camera changed, and no CameraInfo has come on {self._topic} since"

    def _usable(self, heard: Heard) -> Camera | None:
        if isinstance(heard, Camera):
            return heard
        # A calibration that is on its way, or unreadable, may be another scope's.
        due = max(self._publisher_due, self._camera_due or -math.inf)
        in_doubt = self._is_unreadable or time.monotonic() < due
        if self._card.needs_calibration or (self._card.scope and in_doubt):
            raise CalibrationError(_advice(heard))
        return None


def _processes(publishers: set[bytes]) -> set[bytes]:
    return {gid[:PROCESS_ID] for gid in publishers}


def _advice(reason: Heard) -> str:
    return (
        f"no calibration: {reason}. Publish a calibrated CameraInfo, or set camera_file, or "
        "fov_deg for a rough one"
    )
