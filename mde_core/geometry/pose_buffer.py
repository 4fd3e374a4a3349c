"""Gives frames the camera's pose, from the poses that a robot or a tracker sends."""

import bisect
import math
import re
import threading
from dataclasses import dataclass
from functools import cached_property

from mde_core.geometry.clock import MOST_LATE, Clock, WildStampFilter
from mde_core.geometry.pose import StampedPose, Tracking, is_pose, pose_matrix
from mde_core.geometry.trajectory import LONGEST_GAP, pose_at
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

HISTORY = 10.0  # Seconds of poses that a buffer keeps.
LONGEST_HAND_EYE, LONGEST_DELAY_MS = 2.0, 2000.0
HELD_PERIODS = 2  # For so many of its own periods, a pose that is only repeated still holds.
OTHER_CLOCK = (
    f"the poses' stamps lie over {HISTORY:g} s from the frame's; have they stopped, "
    "or are they on another clock?"
)
MIXED_FRAMES = "the poses keep changing their frame ids; give each tool a topic of its own"


@dataclass(frozen=True)
class HandEye:
    """The optical frame's pose in the tracked frame, and the video's delay."""

    position: tuple[float, ...] = (0.0, 0.0, 0.0)  # Metres.
    quaternion: tuple[float, ...] = (0.0, 0.0, 0.0, 1.0)
    delay: float = 0.0  # A frame's stamp is this many seconds later than what it shows.

    @classmethod
    def parse(cls, hand_eye: str = "", delay_ms: float = 0.0) -> "HandEye":
        """Read `x y z qx qy qz qw`. An empty text means that the camera itself is tracked."""
        if not abs(delay_ms) <= LONGEST_DELAY_MS:
            raise InputError(f"the video delay must be within {LONGEST_DELAY_MS:g} ms of 0")
        try:
            numbers = tuple(map(float, re.findall(r"[^\s,;\[\]()]+", hand_eye or "0 0 0 0 0 0 1")))
        except ValueError:
            numbers = ()
        if len(numbers) != 7 or not is_pose(numbers):
            raise InputError(
                "the hand-eye transform must be x y z qx qy qz qw, with a unit quaternion, "
                f"not {hand_eye!r}"
            )
        if math.hypot(*numbers[:3]) > LONGEST_HAND_EYE:
            raise InputError(f"the hand-eye transform {hand_eye!r} must be in metres")
        return cls(numbers[:3], numbers[3:], delay_ms / 1e3)

    @cached_property
    def matrix(self) -> Array:
        """The 4 x 4 transform from the optical frame to the tracked frame."""
        return pose_matrix(self.position, self.quaternion)

    def tracking(self, stamp: float, pose: StampedPose | None) -> Tracking:
        """Return the camera's tracking for a frame, from the tracked frame's pose."""
        if pose is None:
            return Tracking(stamp, None)
        return Tracking(stamp, pose.matrix @ self.matrix, pose.parent_frame)


class PoseBuffer:
    """The last seconds of a stream of poses. One thread may insert while another asks.

    It starts afresh when the poses' frames change or their clock starts again. A pose whose stamp
    may be wrong is usable at once, but displaces nothing until the next poses have confirmed it.
    """

    def __init__(self, hand_eye: HandEye) -> None:
        self._hand_eye, self._changed = hand_eye, threading.Condition()
        _ = hand_eye.matrix  # Loads SciPy now, so that the first frame does not wait for it.
        self._changes = 0  # Of the frames, since the last pose that was confirmed.
        self._start(None)

    def insert(self, pose: StampedPose) -> None:
        """Take the stream's next pose. A dropout is ignored."""
        if not pose.is_valid:
            return
        with self._changed:
            if pose.frames != self._frames:
                self._changes += 1
                self._start(pose.frames)
            for confirmed in self._filter.push(pose.seconds, pose):
                self._changes = 0
                self._store(confirmed)
            held = self._filter.held
            self._newest = held[-1].seconds if held else self._times[-1]
            self._changed.notify()

    @property
    def newest(self) -> float:
        """The stamp of the last pose, in seconds."""
        return self._newest

    def reaches(self, stamp: float) -> bool:
        """Whether the poses have come as far as the frame with this stamp."""
        return self._newest >= stamp - self._hand_eye.delay

    def pose(self, stamp: float, wait: float = 0.0) -> StampedPose | None:
        """Return the tracked frame's pose for a frame. It may take `wait` seconds to arrive."""
        seconds = stamp - self._hand_eye.delay
        with self._changed:
            if wait and self.reaches(stamp - LONGEST_GAP):
                self._changed.wait_for(lambda: self.reaches(stamp), wait)
            if self._changes > MOST_LATE:
                return None  # The newest may be another tool's.
            times, poses = self._epoch_at(seconds)
            return pose_at(times, poses, seconds)

    def at(self, stamp: float, wait: float = 0.0) -> Tracking:
        """Return the camera's tracking for the frame with this stamp."""
        if pose := self.pose(stamp, wait):
            return self._hand_eye.tracking(stamp, pose)
        return Tracking(stamp, None, missing=self.why_missing(stamp))

    def unchanged_pose(self, stamp: float) -> StampedPose | None:
        """Return the last pose before a frame, if it is a constant that is sent again and again.

        Robots send calibrations like that, too seldom for interpolation.
        """
        seconds = stamp - self._hand_eye.delay
        with self._changed:
            times, poses = self._epoch_at(seconds)
            after = max(bisect.bisect(times, seconds), 2)  # They may be dated ahead.
            if after > len(poses):
                return None
            first, last = poses[after - 2 : after]
        is_same = (first.position, first.quaternion) == (last.position, last.quaternion)
        period = min(last.seconds - first.seconds, HISTORY / 2 / HELD_PERIODS)
        age = max(seconds - last.seconds, first.seconds - seconds)
        return last if is_same and age <= HELD_PERIODS * period else None

    def why_missing(self, stamp: float) -> str:
        """Return why a frame finds no pose, if more is known than that none lies near it."""
        if self._changes > MOST_LATE:
            return MIXED_FRAMES
        return OTHER_CLOCK if HISTORY < abs(self._newest - stamp) < math.inf else ""

    def _start(self, frames: tuple[str, str] | None) -> None:
        self._frames, self._clock, self._newest = frames, Clock(), -math.inf
        self._filter: WildStampFilter[StampedPose] = WildStampFilter()
        self._times: list[float] = []
        self._poses: list[StampedPose] = []

    def _store(self, pose: StampedPose) -> None:
        times, poses = self._times, self._poses
        is_far = self._clock.is_far(pose.seconds)
        if self._clock.restarts(pose.seconds):
            # After a small step back, the poses before it still serve a delayed video.
            kept = 0 if is_far else bisect.bisect(times, pose.seconds)
            del times[kept:], poses[kept:]
        stale = bisect.bisect(times, pose.seconds - HISTORY)
        del times[:stale], poses[:stale]
        _insert_in_order(times, poses, pose)

    def _epoch_at(self, seconds: float) -> tuple[list[float], list[StampedPose]]:
        """Return the stored and the unconfirmed poses that share a clock epoch with this time."""
        if not (held := self._filter.held):
            return self._times, self._poses
        goes_back = self._clock.is_far_back
        is_new_epoch = goes_back(seconds) and any(
            goes_back(pose.seconds) and abs(pose.seconds - seconds) <= LONGEST_GAP for pose in held
        )
        times, poses = ([], []) if is_new_epoch else (self._times.copy(), self._poses.copy())
        for pose in held:
            if goes_back(pose.seconds) == is_new_epoch:
                _insert_in_order(times, poses, pose)
        return times, poses


def _insert_in_order(times: list[float], poses: list[StampedPose], pose: StampedPose) -> None:
    """A pose replaces one with the same stamp, as while simulated time is paused."""
    place = slice(bisect.bisect_left(times, pose.seconds), bisect.bisect(times, pose.seconds))
    times[place], poses[place] = [pose.seconds], [pose]
