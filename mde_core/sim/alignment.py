"""Lays rendered geometry over real frames, to show whether the user's poses fit them."""

from collections.abc import Sequence

import cv2
import numpy as np

from mde_core.io.trajectories.matching import Timeline
from mde_core.io.trajectories.poses import Poses
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

CONTOUR_STEP = 5 * MM
# Neighbouring pixels further apart than this ratio lie on an occluding edge.
EDGE_RATIO = 1.12


def poses_for_frames(
    poses: Poses, frames: Timeline, numbers: Sequence[int], match: str | None = None
) -> tuple[Poses, Array]:
    """The poses of the frames with these numbers, and which of them are guesses.

    A frame that the tracker has missed gets the last known pose, so that it can still be drawn.
    """
    matcher = poses.matched(frames, match)
    found = [matcher.pose(number, estimate=False) for number in numbers]
    guessed = np.array([pose is None for pose in found])
    if guessed.all():
        raise InputError("no frame lies within the poses' times; check --pose-match")
    latest = np.maximum.accumulate(np.where(guessed, np.argmin(guessed), np.arange(len(found))))
    rows = np.array([found[index] for index in latest])
    return Poses(matcher.seconds[list(numbers)], rows[:, :3], normalized(rows[:, 3:])), guessed


def overlay(rgb: Array, depth: Array) -> Array:
    """The frame with occluding edges in green, and a faint line at every 5 mm of depth."""
    known = np.nan_to_num(depth, nan=0.0, posinf=10.0)
    kernel = np.ones((1 + max(1, min(depth.shape) // 400),) * 2, np.uint8)
    nearest, farthest = cv2.erode(known, kernel), cv2.dilate(known, kernel)
    contour = (nearest // CONTOUR_STEP != farthest // CONTOUR_STEP) & (nearest > 0)
    picture = rgb.copy()
    picture[contour] = picture[contour] // 2 + np.array([0, 110, 127], np.uint8)
    picture[(farthest > EDGE_RATIO * nearest) & (nearest > 0)] = (0, 255, 0)
    return picture
