"""A sequence of poses, and the one rule that gives the pose at any time between them."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mde_core.geometry.pose import WORLD_FRAME, StampedPose, rotation_of
from mde_core.utils.arrays import Array

# Seconds: to interpolate across, to extrapolate over, and to take one pose as it is.
LONGEST_GAP, LONGEST_EXTRAPOLATION, NEAREST = 0.35, 0.1, 0.02
SAME_TIME = 1e-3


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The poses of one child frame in one parent frame. A dropout is a row of NaN."""

    times: Array  # N seconds.
    positions: Array  # N x 3 metres.
    quaternions: Array  # N x 4, as x, y, z, w.
    parent_frame: str = WORLD_FRAME
    child_frame: str = ""
    is_timed: bool = True  # Otherwise the times only count the rows.

    @classmethod
    def from_poses(cls, poses: Sequence[StampedPose]) -> "Trajectory":
        """Collect one or more poses, which must all have the same frames."""
        frames = {pose.frames for pose in poses}
        if len(frames) != 1:
            raise ValueError(f"a trajectory has one pair of frames, not {sorted(frames)}")
        return cls(
            np.array([pose.seconds for pose in poses], float),
            np.array([pose.position for pose in poses], float),
            np.array([pose.quaternion for pose in poses], float),
            *frames.pop(),
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, row: int) -> StampedPose:
        return StampedPose(
            float(self.times[row]),
            tuple(self.positions[row].tolist()),
            tuple(self.quaternions[row].tolist()),
            self.parent_frame,
            self.child_frame,
        )

    def __iter__(self) -> Iterator[StampedPose]:
        return (self[row] for row in range(len(self)))

    def select(self, rows: Array) -> "Trajectory":
        """Return the rows that a mask or an array of indices picks."""
        return replace(
            self,
            times=self.times[rows],
            positions=self.positions[rows],
            quaternions=self.quaternions[rows],
        )

    def at(self, seconds: float, extrapolate: bool = True) -> StampedPose | None:
        """Return the pose at a time, as `pose_at` finds it."""
        return pose_at(self.times, self, seconds, extrapolate)


def pose_at(
    times: Sequence[float] | Array,
    poses: Sequence[StampedPose] | Trajectory,
    seconds: float,
    extrapolate: bool = True,
) -> StampedPose | None:
    """Return the pose at a time, or None if it is unknown.

    `times` are the poses' own and must rise strictly, and no pose may be a dropout. Without
    `extrapolate`, the time must be a pose's own or lie between two.
    """
    nearest, farthest = (NEAREST, LONGEST_EXTRAPOLATION) if extrapolate else (SAME_TIME, SAME_TIME)
    after = bisect.bisect(times, seconds)
    last = after - 1
    if last >= 0 and times[last] == seconds:
        return poses[last]
    if 0 < after < len(times) and times[after] - times[last] <= LONGEST_GAP:
        return interpolate(poses[last], poses[after], seconds)
    if after < len(times) and times[after] - seconds <= nearest:
        return replace(poses[after], seconds=seconds)
    if last < 0 or (age := seconds - times[last]) > farthest:
        return None
    # Live, the newest pose is often a little old. A shorter baseline would amplify its noise.
    earlier = bisect.bisect(times, times[last] - max(2 * age, NEAREST)) - 1
    if earlier >= 0 and times[last] - times[earlier] <= LONGEST_GAP:
        return interpolate(poses[earlier], poses[last], seconds)
    return replace(poses[last], seconds=seconds) if age <= NEAREST else None


def interpolate(first: StampedPose, second: StampedPose, seconds: float) -> StampedPose:
    """Move and turn at a constant rate (slerp). Unlike SciPy's `Slerp`, it also extrapolates."""
    share = (seconds - first.seconds) / (second.seconds - first.seconds)
    start = rotation_of(first.quaternion)
    turn = (start.inv() * rotation_of(second.quaternion)).as_rotvec()
    quaternion = (start * start.from_rotvec(share * turn)).as_quat()
    position = (a + share * (b - a) for a, b in zip(first.position, second.position, strict=True))
    return StampedPose(seconds, tuple(position), tuple(quaternion.tolist()), *first.frames)
