"""Direct image alignment: the motion between two frames, from their textures and ranges.

The initial guess holds the rotation and the direction of travel loosely. The length of the motion
is free, and is in the frame's source lengths.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.odometry.pyramid import FEWEST_POINTS, ImagePyramid, PyramidLevel, ncc
from mde_core.utils.arrays import Array, pixel_grid
from mde_core.utils.units import MM

SEARCH_OFFSETS = 1.7 * (pixel_grid(7, 7).reshape(-1, 2) - 3).astype(np.float32)  # In pixels.
OCTAVE, FARTHEST = 1.5, 3.5
ITERATIONS = 3
CAUCHY_SCALE = 0.5  # In the texture's standard deviations.
INDEPENDENT = 0.05  # Neighbouring residuals are alike, so each counts this much.
# The prior's standard deviations: an angle, and a share of the translation's length.
ROTATION_SIGMA, SIDEWAYS_SIGMA = np.radians(1.5), 0.2
SHORT = 2 * MM  # A translation much shorter than this has no direction to hold.
Motion = tuple[Array, Array]


@dataclass(frozen=True)
class Alignment:
    """The motion that takes a frame's points into the reference frame, and how well it scores."""

    rotation: Array  # 3 x 3.
    translation: Array
    ncc: float
    log_range_ratio: float  # Of the reference's ranges to the frame's, at the same points.


def align(
    frame: ImagePyramid, reference: ImagePyramid, rotation: Array, translations: Array
) -> Alignment | None:
    """Align from `rotation` and the best of N x 3 `translations`. None means too little overlap."""
    if min(len(level.features[1]) for level in frame.levels) < FEWEST_POINTS:
        return None
    # From far enough back, any frame shrinks into the dark of the lumen, and seems to fit there.
    near = np.linalg.norm(translations, axis=1) < FARTHEST * frame.median_range
    if not near.any():
        return None
    guesses = (_coarse_search(frame, reference, rotation, each) for each in translations[near])
    _, motion, (source, target) = max(guesses, key=lambda guess: guess[0])
    start = rotation, motion[1]
    motion = _refine(source, target, motion, start)
    if (source, target) == (frame.levels[0], reference.levels[0]):
        source, target = frame.levels[1], reference.levels[1]
    motion = _refine(source, target, motion, start)
    points, values = source.features
    moved = _transform(points, *motion)
    score = ncc(values, target.ray_table.sample(target.texture, moved)[0])
    ratios = target.ray_table.sample(target.ranges, moved)[0] / _lengths(moved)
    ratios = ratios[np.isfinite(ratios)]
    return Alignment(*motion, score, float(np.log(np.median(ratios)))) if score else None


def _transform(points: Array, rotation: Array, translation: Array) -> Array:
    return rotation.astype(np.float32) @ points + translation.astype(np.float32)[:, None]


def _coarse_search(
    frame: ImagePyramid, reference: ImagePyramid, rotation: Array, translation: Array
) -> tuple[float, Motion, tuple[PyramidLevel, PyramidLevel]]:
    """Add the best small turn to a motion. Return its score, it, and the levels to compare."""
    # A wall that was twice as far showed its texture half as large.
    points = frame.levels[0].features[0][:, ::8]
    moved = _transform(points, rotation, translation)
    ahead = moved[2] > 0.5 * _lengths(moved)
    farther = np.mean((_lengths(moved) / _lengths(points))[ahead]) if ahead.any() else 1
    source, target = (
        frame.levels[int(farther < 1 / OCTAVE)],
        reference.levels[int(farther > OCTAVE)],
    )
    points, values = source.features
    seen = target.ray_table.sample(
        target.texture, _transform(points[:, ::3], rotation, translation), SEARCH_OFFSETS
    )
    counts = np.count_nonzero(seen == seen, axis=1)
    scores = cv2.patchNaNs(seen) @ values[::3] / np.sqrt(counts + FEWEST_POINTS / 3)
    across, down = SEARCH_OFFSETS[scores.argmax()] / target.ray_table.camera.fx
    turn = cv2.Rodrigues(np.array([-down, across, 0], float))[0]
    return float(scores.max()), (turn @ rotation, turn @ translation), (source, target)


def _lengths(points: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", points, points))


def _refine(source: PyramidLevel, target: PyramidLevel, motion: Motion, start: Motion) -> Motion:
    """Refine a motion by Gauss-Newton steps with Cauchy weights, and a prior around `start`."""
    (points, values), (rotation, translation) = source.features, motion
    travel = np.linalg.norm(start[1]) + SHORT
    sideways = np.eye(3) - np.outer(start[1], start[1]) / (start[1] @ start[1] + 1e-12)
    prior = np.zeros((6, 6))
    prior[:3, :3], prior[3:, 3:] = (
        np.eye(3) / ROTATION_SIGMA**2,
        sideways / (SIDEWAYS_SIGMA * travel) ** 2,
    )
    damping = np.diag([0, 0, 0, 1, 1, 1]) / travel**2
    for _ in range(ITERATIONS):
        turned = rotation.astype(np.float32) @ points
        moved = turned + translation.astype(np.float32)[:, None]
        seen = target.ray_table.sample(target.texture_and_gradient, moved)[0].T
        residual = seen[0] - values
        weight = INDEPENDENT / (CAUCHY_SCALE**2 + residual * residual)
        lost = np.isnan(seen[1] + residual)
        seen[:, lost], residual[lost], weight[lost] = 0, 0, 0
        (x, y, z), (a, b, c) = turned, seen[1:] / _lengths(moved)
        jacobian = np.stack([y * c - z * b, z * a - x * c, x * b - y * a, a, b, c])
        weighted = jacobian * weight
        offset = np.concatenate([cv2.Rodrigues(rotation @ start[0].T)[0][:, 0], translation])
        step = -np.linalg.solve(
            weighted @ jacobian.T + prior + damping, weighted @ residual + prior @ offset
        )
        # Noise in the gradients makes every step too short.
        step *= 1.5
        rotation, translation = cv2.Rodrigues(step[:3])[0] @ rotation, translation + step[3:]
    return rotation, translation
