"""Lays rendered geometry over real frames, to show whether the user's poses fit them."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from mde_core.arrays import Array, interpolated
from mde_core.errors import InputError
from mde_core.io.poses import Poses
from mde_core.pose.track import LONGEST_GAP
from mde_core.units import MM

SAME_TIME = 1e-3
CONTOUR_STEP = 5 * MM
# Neighbouring pixels further apart than this ratio lie on an occluding edge.
EDGE_RATIO = 1.12


def poses_for_frames(poses: Poses, times: list[float | None]) -> tuple[Poses, Array]:
    """Row i for frame i if the counts agree; otherwise interpolated to a video's frame times.

    Also gives the frames that fall into a gap of the tracker's, where the pose is a guess.
    """
    if len(poses) == len(times):
        return poses, np.zeros(len(poses), bool)
    mismatch = f"there are {len(poses)} poses for {len(times)} frames"
    if None in times:
        raise InputError(f"{mismatch}; images have no times, so give one pose for each")
    seconds = np.array(times, float)
    if len(poses) < 2 or (np.diff(poses.times) <= 0).any():
        raise InputError(f"{mismatch}, and their times do not increase")
    first, last = poses.times[[0, -1]]
    if seconds[0] < first - SAME_TIME or seconds[-1] > last + SAME_TIME:
        raise InputError(
            f"{mismatch}, from {first:.3f} to {last:.3f} s, but the video runs from "
            f"{seconds[0]:.3f} to {seconds[-1]:.3f} s"
        )
    positions = interpolated(seconds, poses.times, poses.positions)
    rotations = Slerp(poses.times, Rotation.from_quat(poses.quaternions))(seconds.clip(first, last))
    after = np.searchsorted(poses.times, seconds).clip(1, len(poses) - 1)
    since, until = seconds - poses.times[after - 1], poses.times[after] - seconds
    guessed = (since + until > LONGEST_GAP) & (np.minimum(since, until) > SAME_TIME)
    return Poses(seconds, positions, rotations.as_quat()), guessed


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
