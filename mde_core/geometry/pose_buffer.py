"""Poses as they come from a robot or a tracker, and the camera's pose at any time between."""

import bisect
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mde_core.geometry.clock import LONGEST_SWAP
from mde_core.geometry.pose import Tracking, is_pose, pose_matrix
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

# Seconds: to interpolate across, to extrapolate over, and to take one pose as it is.
LONGEST_GAP, LONGEST_EXTRAPOLATION, NEAREST = 0.35, 0.1, 0.02
SAME_TIME, REMEMBERED = 1e-3, 10.0
LONGEST_HAND_EYE, LONGEST_DELAY_MS = 2.0, 2000.0


@dataclass(frozen=True, eq=False)
class HandEye:
    """How the camera relates to the poses, in space and in time."""

    hand_eye: Array = field(default_factory=lambda: np.eye(4))
    delay: float = 0.0  # A frame's stamp is this many seconds later than what it shows.

    @classmethod
    def parse(cls, hand_eye: str = "", delay_ms: float = 0.0) -> "HandEye":
        """`hand_eye` is the optical frame's pose in the tracked frame: `x y z qx qy qz qw`."""
        if not abs(delay_ms) <= LONGEST_DELAY_MS:
            raise InputError(f"the video delay must be within {LONGEST_DELAY_MS:g} ms of 0")
        try:
            numbers = np.array(re.findall(r"[^\s,;\[\]()]+", hand_eye or "0 0 0 0 0 0 1"), float)
        except ValueError:
            numbers = np.empty(0)
        if len(numbers) != 7 or not is_pose(numbers):
            raise InputError(
                "the hand-eye transform must be x y z qx qy qz qw, with a unit quaternion, "
                f"not {hand_eye!r}"
            )
        if np.linalg.norm(numbers[:3]) > LONGEST_HAND_EYE:
            raise InputError(f"the hand-eye transform {hand_eye!r} must be in metres")
        return cls(pose_matrix(numbers[:3], numbers[3:]), delay_ms / 1e3)

    def tracking(self, stamp: float, pose: Array | None) -> Tracking:
        """The camera's, from the tracked frame's position and quaternion."""
        if pose is None:
            return Tracking(stamp, None)
        return Tracking(stamp, pose_matrix(pose[:3], pose[3:]) @ self.hand_eye)


class PoseBuffer:
    """The last seconds of poses. One thread may add while another asks."""

    def __init__(self, mounting: HandEye) -> None:
        self._mounting, self._changed = mounting, threading.Condition()
        self._times: list[float] = []
        self._poses: list[Array] = []

    def add(self, seconds: float, position: Sequence[float], quaternion: Sequence[float]) -> None:
        pose = np.array([*position, *quaternion], float)
        if not is_pose(pose):  # Trackers send zeros or NaN while they have lost the sensor.
            return
        with self._changed:
            times = self._times
            restarted = bool(times) and seconds < times[-1] - LONGEST_SWAP
            stale = len(times) if restarted else bisect.bisect(times, seconds - REMEMBERED)
            del times[:stale], self._poses[:stale]
            # A pose replaces one with the same stamp, as while simulated time is paused.
            place = slice(bisect.bisect_left(times, seconds), bisect.bisect(times, seconds))
            times[place], self._poses[place] = [seconds], [pose]
            self._changed.notify()

    def reaches(self, stamp: float) -> bool:
        """Whether the poses have come as far as the frame with this stamp."""
        return bool(self._times) and self._times[-1] >= stamp - self._mounting.delay

    def at(self, stamp: float, wait: float = 0.0) -> Tracking:
        """For the frame with this stamp. Its pose may take `wait` seconds to arrive."""
        seconds = stamp - self._mounting.delay
        with self._changed:
            if wait and self.reaches(stamp - LONGEST_GAP):
                self._changed.wait_for(lambda: self.reaches(stamp), wait)
            pose = pose_at(self._times, self._poses, seconds)
        return self._mounting.tracking(stamp, pose)


def pose_at(
    times: Sequence[float] | Array,
    poses: Sequence[Array] | Array,
    seconds: float,
    estimate: bool = True,
) -> Array | None:
    """The position and quaternion at a time, or None if unknown. `times` must rise strictly.

    Without `estimate`, a time must be a pose's own or lie between two.
    """
    nearest, farthest = (NEAREST, LONGEST_EXTRAPOLATION) if estimate else (SAME_TIME, SAME_TIME)

    def along(first: int, second: int) -> Array:
        start, end = poses[first], poses[second].copy()
        end[3:] *= np.copysign(1, start[3:] @ end[3:])  # q and -q are the same turn.
        return start + (seconds - times[first]) / (times[second] - times[first]) * (end - start)

    after = bisect.bisect(times, seconds)
    last = after - 1
    if 0 < after < len(times) and times[after] - times[last] <= LONGEST_GAP:
        return along(last, after)
    if after < len(times) and times[after] - seconds <= nearest:
        return poses[after]
    if last < 0 or (age := seconds - times[last]) > farthest:
        return None
    # Live, the newest pose is often a little old. A shorter baseline would amplify its noise.
    earlier = bisect.bisect(times, times[last] - max(2 * age, NEAREST)) - 1
    if earlier >= 0 and times[last] - times[earlier] <= LONGEST_GAP:
        return along(earlier, last)
    return poses[last] if age <= NEAREST else None
