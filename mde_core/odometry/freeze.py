"""Notices a picture that stands still while the camera moves, as when a capture card hangs."""

import cv2
import numpy as np

from mde_core.geometry.pose import JUMP, angle, distance, relative
from mde_core.odometry.pyramid import Sight
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

SAME_LEVELS, SAME_TEXTURE = 1.0, 0.9
# What the pose of a resting camera may do: its noise, and breathing up to its full swing.
NOISE, NOISE_ANGLE, BREATHING_SPEED, BREATHING = 1.2 * MM, np.radians(3.0), 2 * MM, 2 * MM
# One step over the noise, between frames this close, may be a glitch of the tracker.
GLITCH_SECONDS = 0.2


class Freeze:
    def __init__(self) -> None:
        self._picture: Sight | None = None
        self._first: tuple[float, Array] | None = None  # Time and pose, since the picture stood.
        self._last: tuple[float, Array] | None = None
        self._is_frozen = self._leapt = False

    def __call__(self, sight: Sight, seconds: float, pose: Array | None) -> bool:
        if self._picture is None or not _same(sight, self._picture):
            self._picture, self._first, self._is_frozen = sight, None, False
        if pose is None:
            return self._is_frozen
        now = seconds, pose
        (then, last), self._last = self._last or now, now
        leapt, self._leapt = (
            self._leapt,
            seconds - then < GLITCH_SECONDS and _apart(pose, last, NOISE),
        )
        has_settled = leapt and not self._leapt and not self._is_frozen
        if self._first is None or has_settled or distance(pose, last) > JUMP:
            self._first, self._leapt = now, False
        if leapt or not self._leapt:
            since, start = self._first
            breathing = min(BREATHING, BREATHING_SPEED * (seconds - since))
            self._is_frozen = _apart(pose, start, NOISE + breathing)
        return self._is_frozen


def _apart(first: Array, second: Array, length: float) -> bool:
    return distance(first, second) > length or angle(relative(first, second)[0]) > NOISE_ANGLE


def _same(first: Sight, second: Sight) -> bool:
    """A smooth tube keeps its brightness as the camera moves, so the texture must agree too."""
    gap = cv2.mean(cv2.absdiff(first.grey, second.grey))[0]
    return gap < SAME_LEVELS and first.likeness(second) > SAME_TEXTURE
