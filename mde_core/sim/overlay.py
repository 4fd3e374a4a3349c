"""Lays rendered geometry over real frames, to show whether the user's poses fit them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources.source import FrameSource
from mde_core.io.trajectories.matching import PoseMatcher, Timeline
from mde_core.sim.renderer import LabelledView
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import write_image
from mde_core.utils.units import MM

CONTOUR_STEP = 5 * MM
# Neighbouring pixels further apart than this ratio lie on an occluding edge.
EDGE_RATIO = 1.12


def poses_for_frames(
    poses: Trajectory, frames: Timeline, numbers: Sequence[int], match: str | None = None
) -> tuple[Trajectory, Array]:
    """Return the poses of the frames with these numbers, and the mask of those that are guesses.

    A frame that the tracker has missed gets the last known pose, so that it can still be drawn.
    """
    matcher = PoseMatcher(poses, frames, match)
    found = [matcher.pose(number, extrapolate=False) for number in numbers]
    guessed = np.array([pose is None for pose in found])
    if guessed.all():
        raise InputError("no frame lies within the poses' times; check --pose-match")
    known = Trajectory.from_poses([pose for pose in found if pose is not None])
    latest = np.maximum(np.cumsum(~guessed) - 1, 0)
    return replace(known.select(latest), times=matcher.seconds[list(numbers)]), guessed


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


def save_overlays(
    views: Iterable[LabelledView], real: FrameSource, folder: Path
) -> Iterator[LabelledView]:
    """Pass the views on, and save each one's geometry over its real frame."""
    for view, frame in zip(views, real, strict=True):
        if frame.rgb.shape != view.rgb.shape:
            raise InputError(f"{real.path}: frame {frame.name} differs in size from the first")
        write_image(folder / f"{frame.name}.jpg", overlay(frame.rgb, view.depth))
        yield view
