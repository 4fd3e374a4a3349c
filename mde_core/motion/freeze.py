"""Notices a picture that stands still while the camera moves, as when a capture card hangs."""

import cv2
import numpy as np

from mde_core.arrays import Array
from mde_core.motion.sight import Sight, correlation
from mde_core.motion.tracking import angle, distance, relative
from mde_core.units import MM

SAME_LEVELS, SAME_TEXTURE = 1.0, 0.9
# What the pose of a resting camera may do: its noise, and breathing up to its full swing.
NOISE, NOISE_ANGLE, BREATHING_SPEED, BREATHING = 1.2 * MM, np.radians(3.0), 2 * MM, 2 * MM
FASTEST = 100 * MM  # A pose that moves faster has jumped, and says nothing of the picture.


class Freeze:
    def __init__(self) -> None:
        self._picture: Sight | None = None
        self._first: tuple[float, Array] | None = None  # Time and pose, since the picture stood.
        self._last: tuple[float, Array] | None = None
        self._is_frozen = False

    def __call__(self, sight: Sight, seconds: float, pose: Array | None) -> bool:
        if self._picture is None or not _same(sight, self._picture):
            self._picture, self._first, self._is_frozen = sight, None, False
        if pose is None:
            return self._is_frozen
        last, self._last = self._last, (seconds, pose)
        if not (self._first and last) or distance(pose, last[1]) > NOISE + FASTEST * (
            seconds - last[0]
        ):
            self._first = seconds, pose
        since, start = self._first
        resting = NOISE + min(BREATHING, BREATHING_SPEED * (seconds - since))
        self._is_frozen |= (
            distance(pose, start) > resting or angle(relative(pose, start)[0]) > NOISE_ANGLE
        )
        return self._is_frozen


def _same(first: Sight, second: Sight) -> bool:
    """A smooth tube keeps its brightness as the camera moves, so the texture must agree too."""
    if cv2.mean(cv2.absdiff(first.grey, second.grey))[0] > SAME_LEVELS:
        return False
    return (
        correlation(*(each.levels[-1].texture.ravel() for each in (first, second))) > SAME_TEXTURE
    )
