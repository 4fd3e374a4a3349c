"""The earlier frames that a new one can be aligned with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mde_core.odometry.pyramid import Sight
from mde_core.utils.arrays import Array

WIDEST_TURN = np.radians(35.0)


@dataclass(frozen=True)
class Keyframe:
    sight: Sight
    seconds: float
    pose: Array
    gauge: float
    slip: Array  # From where its pose puts it to where the pictures do, in the world.

    def distance(self, other: "Keyframe") -> float:
        """As the pictures show it. A choice by the poses alone would favour their noise."""
        return float(np.linalg.norm(self.pose[:3, 3] + self.slip - other.pose[:3, 3] - other.slip))

    def turn(self, other: "Keyframe") -> float:
        """The angle between their viewing directions."""
        return math.acos(np.clip(self.pose[:3, 2] @ other.pose[:3, 2], -1, 1))


def partner(frame: Keyframe, keyframes: Sequence[Keyframe], baseline: float) -> Keyframe:
    """Going back from the newest, the one nearest to that baseline that looks the same way."""
    best, misfit = keyframes[-1], math.inf
    for key in reversed(keyframes):
        gap = frame.distance(key) - baseline
        if frame.turn(key) < WIDEST_TURN and abs(gap) < misfit:
            best, misfit = key, abs(gap)
        if gap > 0:
            break
    return best
