"""Notices a picture that stands still while the camera moves, as when a capture card hangs."""

import cv2
import numpy as np

from mde_core.geometry.pose import JUMP, angle, distance, relative
from mde_core.odometry.pyramid import ImagePyramid
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

SAME_LEVELS, SAME_NCC = 1.0, 0.9
# What the pose of a resting camera may do: its noise, and breathing up to its full swing.
NOISE, NOISE_ANGLE, BREATHING_SPEED, BREATHING = 1.2 * MM, np.radians(3.0), 2 * MM, 2 * MM
# One step over the noise, between frames this close, may be a glitch of the tracker.
GLITCH_SECONDS = 0.2


class FreezeDetector:
    """Compares each frame with the first one that looked the same, and their poses too."""

    def __init__(self) -> None:
        self._picture: ImagePyramid | None = None
        self._first: tuple[float, Array] | None = None  # Time and pose, since the picture stood.
        self._last: tuple[float, Array] | None = None
        self._is_frozen = self._jumped = False

    def is_frozen(self, pyramid: ImagePyramid, seconds: float, pose: Array | None) -> bool:
        """Take the next frame and its 4 x 4 pose, and say whether the picture is frozen."""
        if self._picture is None or not _same(pyramid, self._picture):
            self._picture, self._first, self._is_frozen = pyramid, None, False
        if pose is None:
            return self._is_frozen
        now = seconds, pose
        (then, last), self._last = self._last or now, now
        jumped, self._jumped = (
            self._jumped,
            seconds - then < GLITCH_SECONDS and _apart(pose, last, NOISE),
        )
        has_settled = jumped and not self._jumped and not self._is_frozen
        if self._first is None or has_settled or distance(pose, last) > JUMP:
            self._first, self._jumped = now, False
        if jumped or not self._jumped:
            since, start = self._first
            breathing = min(BREATHING, BREATHING_SPEED * (seconds - since))
            self._is_frozen = _apart(pose, start, NOISE + breathing)
        return self._is_frozen


def _apart(first: Array, second: Array, length: float) -> bool:
    return distance(first, second) > length or angle(relative(first, second)[0]) > NOISE_ANGLE


def _same(first: ImagePyramid, second: ImagePyramid) -> bool:
    """A smooth tube keeps its brightness as the camera moves, so the texture must agree too."""
    gap = cv2.mean(cv2.absdiff(first.grey, second.grey))[0]
    return gap < SAME_LEVELS and first.ncc(second) > SAME_NCC
