"""Poses: one with its stamp and frames, and the camera's pose for one image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

WORLD_FRAME = "world"  # The parent frame of poses that name none.
JUMP = 40 * MM  # No scope moves this far from one frame to the next.
ROTATION_TOLERANCE = 0.02  # Of a rotation matrix or a unit quaternion, for rounded numbers.
NO_VALUE = 1e20  # NDI's trackers write -3.697314e28 for a sensor that they do not see.
MIRRORED = "the pose's matrix is mirrored (its determinant is -1); use right-handed frames"


@dataclass(frozen=True)
class StampedPose:
    """Where a child frame is in a parent frame, at one time."""

    seconds: float
    position: tuple[float, ...]  # Metres.
    quaternion: tuple[float, ...]  # x, y, z, w.
    parent_frame: str = WORLD_FRAME
    child_frame: str = ""  # Empty if it is not named, as in a PoseStamped message.

    @classmethod
    def from_matrix(cls, seconds: float, matrix: Array, parent_frame: str) -> "StampedPose":
        """Take a 4 x 4 transform from the child frame to the parent frame."""
        from scipy.spatial.transform import Rotation

        quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat()
        return cls(seconds, tuple(matrix[:3, 3].tolist()), tuple(quaternion.tolist()), parent_frame)

    @property
    def frames(self) -> tuple[str, str]:
        return self.parent_frame, self.child_frame

    @property
    def is_valid(self) -> bool:
        """False in a dropout: trackers send zeros or NaN while they have lost the sensor."""
        return is_pose((*self.position, *self.quaternion))

    @property
    def matrix(self) -> Array:
        """The 4 x 4 transform from the child frame to the parent frame."""
        return pose_matrix(self.position, self.quaternion)


@dataclass(frozen=True, eq=False)
class Tracking:
    """When an image was taken, and where the camera was."""

    seconds: float  # On any clock.
    pose: Array | None  # 4 x 4, from the optical frame to any world, in metres. None in a dropout.
    parent_frame: str = WORLD_FRAME  # That world's name. Poses in two worlds are never compared.
    missing: str = ""  # Why there is no pose, if more is known than that none lies near.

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


def rotation_of(quaternions: Sequence[float] | Array) -> "Rotation":
    """Return the rotation of one quaternion or of N, given as x, y, z, w."""
    # SciPy takes long to load, so only a run that uses poses loads it.
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternions)


def pose_matrix(position: Sequence[float] | Array, quaternion: Sequence[float] | Array) -> Array:
    """Return the 4 x 4 matrix of a position and a quaternion."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation_of(quaternion).as_matrix(), position
    return pose


def relative(later: Array, earlier: Array) -> tuple[Array, Array]:
    """Return the rotation and translation from the later camera's frame to the earlier one's."""
    back = earlier[:3, :3].T
    return back @ later[:3, :3], back @ (later[:3, 3] - earlier[:3, 3])


def distance(first: Array, second: Array) -> float:
    """Return the distance between the origins of two 4 x 4 poses."""
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3]))


def angle(rotation: Array) -> float:
    """Return the angle of a 3 x 3 rotation, in radians."""
    return float(np.linalg.norm(cv2.Rodrigues(rotation)[0]))
