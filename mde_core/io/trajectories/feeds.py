"""Gives each recorded frame its tracking, from a pose file or from a bag's topic."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mde_core.geometry.clock import LONGEST_SWAP, MOST_LATE, is_wild
from mde_core.geometry.pose import Tracking
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.io.trajectories.matching import Timeline
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.utils.errors import InputError

LATEST_POSE = 1.0  # Seconds after its frame that a pose is still taken to be of the same lap.


class TimedPose(NamedTuple):
    seconds: float
    position: tuple[float, ...]
    quaternion: tuple[float, ...]
    logged: float = 0.0


def _in_line(poses: Iterator[TimedPose]) -> Iterator[TimedPose]:
    """Without those whose stamp is wild, which would hold up the rest."""
    before, ahead = None, deque(islice(poses, MOST_LATE))
    while ahead:
        pose = ahead.popleft()
        ahead.extend(islice(poses, 1))
        if not is_wild(before, pose.seconds, (after.seconds for after in ahead)):
            yield pose
            before = pose.seconds


class PoseFeed:
    """Reads poses just as far as each frame needs."""

    def __init__(self, poses: Iterator[TimedPose], mounting: HandEye) -> None:
        self._poses, self._track = _in_line(poses), PoseBuffer(mounting)
        self._next = next(self._poses, None)
        self._newest = -np.inf
        self._first = self._next.seconds if self._next else -np.inf

    def at(self, stamp: float) -> Tracking:
        while self._next and not self._track.reaches(stamp) and not self._starts_again(stamp):
            self._take()
        return self._track.at(stamp)

    def restart(self, logged: float) -> None:
        """The frames' stamps have started again, so the rest of the poses' lap is skipped."""
        while self._next and self._next.logged < logged + LATEST_POSE:
            seconds = self._next.seconds
            is_new_lap = (
                seconds < self._newest - LONGEST_SWAP or seconds <= self._first < self._newest
            )
            self._take()
            if is_new_lap:
                return

    def _starts_again(self, stamp: float) -> bool:
        assert self._next is not None
        return self._next.seconds < min(self._newest, stamp) - LATEST_POSE

    def _take(self) -> None:
        assert self._next is not None
        self._track.add(*self._next[:3])
        self._newest, self._next = self._next.seconds, next(self._poses, None)


class PoseLog:
    """A pose file, matched to an input's frames."""

    def __init__(
        self, path: Path, frames: Timeline, mounting: HandEye, options: PoseLogOptions
    ) -> None:
        self._path, self._mounting = path, mounting
        poses = read_poses(path, dropouts=True, options=options)
        try:
            self._matcher = poses.matched(frames, options.match)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def tracking(self, number: int) -> Tracking:
        """For the frame with this number, which counts from 0, and counts lost frames too."""
        pose = self._matcher.pose(number, self._mounting.delay)
        return self._mounting.tracking(float(self._matcher.seconds[number]), pose)
