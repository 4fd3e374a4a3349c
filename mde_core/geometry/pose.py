"""Where the camera was when it took a frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

JUMP = 40 * MM  # No scope moves this far from one frame to the next.
ROTATION_TOLERANCE = 0.02  # Of a rotation matrix or a unit quaternion, for rounded numbers.
NO_VALUE = 1e20  # NDI's trackers write -3.697314e28 for a sensor that they do not see.
MIRRORED = "the pose's matrix is mirrored (its determinant is -1); use right-handed frames"


@dataclass(frozen=True, eq=False)
class Tracking:
    seconds: float  # On any clock.
    pose: Array | None  # 4 x 4, from the optical frame to any world, in metres. None in a dropout.

    def __post_init__(self) -> None:
        if not (isinstance(self.seconds, Real) and math.isfinite(self.seconds)):
            raise InputError(f"a frame's time must be a number of seconds, not {self.seconds!r}")
        if (pose := self.pose) is None:
            return
        is_matrix = (
            isinstance(pose, np.ndarray)
            and pose.shape == (4, 4)
            and pose.dtype.kind in "fiu"
            and np.isfinite(pose).all()
        )
        if not (
            is_matrix
            and np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() < ROTATION_TOLERANCE
            and not pose[3, :3].any()
        ):
            raise InputError(
                "a pose must be a 4 x 4 array of a rotation and a translation, or None"
            )
        # Keyframes keep the pose, and the caller may fill the same array again.
        object.__setattr__(self, "pose", own := np.array(pose, float))
        if np.linalg.det(own[:3, :3]) < 0:
            raise InputError(MIRRORED)


def is_pose(numbers: Sequence[float] | Array) -> bool:
    """Whether these are a position and a unit quaternion."""
    is_unit = abs(math.hypot(*numbers[3:]) - 1) <= ROTATION_TOLERANCE
    return is_unit and all(abs(value) < NO_VALUE for value in numbers)


def pose_matrix(position: Sequence[float] | Array, quaternion: Sequence[float] | Array) -> Array:
    x, y, z, w = np.divide(quaternion, np.linalg.norm(quaternion))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] += 2 * (w * cross + cross @ cross)
    pose[:3, 3] = position
    return pose


def relative(later: Array, earlier: Array) -> tuple[Array, Array]:
    """The rotation and shift that take a point from the later camera's frame to the earlier's."""
    back = earlier[:3, :3].T
    return back @ later[:3, :3], back @ (later[:3, 3] - earlier[:3, 3])


def distance(first: Array, second: Array) -> float:
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3]))


def angle(rotation: Array) -> float:
    return float(np.linalg.norm(cv2.Rodrigues(rotation)[0]))
