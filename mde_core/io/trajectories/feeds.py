"""Gives each recorded frame its tracking, from a pose file or from a bag's topic."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mde_core.geometry.clock import LEAP, mark_stamps
from mde_core.geometry.pose import StampedPose, Tracking
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.io.trajectories.matching import PoseMatcher, Timeline
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.utils.errors import InputError

LATEST_POSE = 1.0  # Seconds after its frame that a pose may be logged, and be of the same epoch.


class _Recorded(NamedTuple):
    pose: StampedPose
    logged: float
    restarts: bool


class PoseTopic:
    """Replays a bag's poses into the node's pose buffer, just as far as each frame needs."""

    def __init__(self, poses: Iterable[tuple[StampedPose, float]], hand_eye: HandEye) -> None:
        """Each pose comes with the time, in seconds, at which the recorder logged it."""
        marked = mark_stamps(poses, lambda each: each[0].seconds)
        # A wild stamp would hold up the poses behind it.
        self._poses = (_Recorded(*each, restarts) for each, wild, restarts in marked if not wild)
        self._buffer, self._hand_eye = PoseBuffer(hand_eye), hand_eye
        self._next, self._newest = next(self._poses, None), -math.inf

    def pose(self, stamp: float) -> StampedPose | None:
        """Return the tracked frame's pose for the frame with this stamp."""
        self._advance(stamp)
        return self._buffer.pose(stamp)

    def at(self, stamp: float) -> Tracking:
        """Return the camera's tracking for the frame with this stamp."""
        self._advance(stamp)
        return self._buffer.at(stamp)

    def restart(self, logged: float) -> None:
        """Skip to the poses' next clock epoch, since the frame logged at this time begins one."""
        while (upcoming := self._next) and upcoming.logged < logged + LATEST_POSE:
            if upcoming.restarts:
                self._buffer = PoseBuffer(self._hand_eye)
                return self._take(upcoming)
            self._take(upcoming)
        return None

    def _advance(self, stamp: float) -> None:
        while self._next and not self._buffer.reaches(stamp):
            if self._next.pose.seconds < min(self._newest, stamp) - LEAP:
                break  # The next epoch's poses wait for its frames.
            self._take(self._next)

    def _take(self, recorded: _Recorded) -> None:
        self._buffer.insert(recorded.pose)
        self._newest, self._next = recorded.pose.seconds, next(self._poses, None)


class PoseLog:
    """A pose file, matched to an input's frames."""

    def __init__(
        self, path: Path, frames: Timeline, hand_eye: HandEye, options: PoseLogOptions
    ) -> None:
        self._hand_eye = hand_eye
        poses = read_poses(path, dropouts=True, options=options)
        try:
            self._matcher = PoseMatcher(poses, frames, options.match)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def tracking(self, number: int) -> Tracking:
        """Return the tracking of a frame. Numbers start at 0, and lost frames have one too."""
        pose = self._matcher.pose(number, self._hand_eye.delay)
        return self._hand_eye.tracking(float(self._matcher.seconds[number]), pose)
