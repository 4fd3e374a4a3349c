"""Poses as they come from a robot or a tracker, and the camera's pose at any time between."""

import bisect
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mde_core.arrays import Array
from mde_core.errors import InputError
from mde_core.pose.tracking import Tracking, is_pose, pose_matrix

LONGEST_GAP, NEAREST = 0.35, 0.05  # Seconds: to interpolate across, and else to take one pose from.
REMEMBERED, SWAPPED = 10.0, 0.1
LONGEST_HAND_EYE, LONGEST_DELAY_MS = 2.0, 2000.0


@dataclass(frozen=True, eq=False)
class Mounting:
    """How the camera relates to the poses, in space and in time."""

    hand_eye: Array = field(default_factory=lambda: np.eye(4))
    delay: float = 0.0  # A frame's stamp is this many seconds later than what it shows.

    @classmethod
    def parse(cls, hand_eye: str = "", delay_ms: float = 0.0) -> "Mounting":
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


class PoseTrack:
    """The last seconds of poses. One thread may add while another asks."""

    def __init__(self, mounting: Mounting) -> None:
        self._mounting, self._changed = mounting, threading.Condition()
        self._times: list[float] = []
        self._poses: list[Array] = []

    def add(self, seconds: float, position: Sequence[float], quaternion: Sequence[float]) -> None:
        pose = np.array([*position, *quaternion], float)
        if not is_pose(pose):  # Trackers send zeros or NaN while they have lost the sensor.
            return
        with self._changed:
            times = self._times
            restarted = bool(times) and seconds < times[-1] - SWAPPED
            stale = len(times) if restarted else bisect.bisect(times, seconds - REMEMBERED)
            del times[:stale], self._poses[:stale]
            place = bisect.bisect(times, seconds)
            times.insert(place, seconds)
            self._poses.insert(place, pose)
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
            place = bisect.bisect(self._times, seconds)
            around = np.s_[max(place - 1, 0) : place + 1]
            pose = _between(self._times[around], self._poses[around], seconds)
        if pose is None:
            return Tracking(stamp, None)
        return Tracking(stamp, pose_matrix(pose[:3], pose[3:]) @ self._mounting.hand_eye)


def _between(times: list[float], poses: list[Array], seconds: float) -> Array | None:
    if len(times) == 2 and times[1] - times[0] <= LONGEST_GAP:
        first, second = poses[0], poses[1].copy()
        second[3:] *= np.copysign(1, first[3:] @ second[3:])  # q and -q are the same turn.
        return first + (seconds - times[0]) / (times[1] - times[0]) * (second - first)
    # Live, the newest pose is often a little old. A lag that stays the same hardly changes lengths.
    if len(times) == 1 and 0 <= seconds - times[0] <= LONGEST_GAP:
        return poses[0]
    gaps = [abs(time - seconds) for time in times]
    return poses[int(np.argmin(gaps))] if gaps and min(gaps) <= NEAREST else None
