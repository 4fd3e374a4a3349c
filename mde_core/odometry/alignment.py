"""Finds the motion between two frames from their textures, in the later one's own lengths.

The poses give the start, and hold the rotation and the direction loosely. The length is free:
over the poses' length, it is the model's error of scale.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.odometry.pyramid import FEWEST_POINTS, Level, Sight, correlation
from mde_core.utils.arrays import Array, pixel_grid
from mde_core.utils.units import MM

NUDGES = 1.7 * (pixel_grid(7, 7).reshape(-1, 2) - 3).astype(np.float32)  # In pixels.
OCTAVE, FARTHEST = 1.5, 3.5
ITERATIONS = 3
OUTLIER = 0.5  # In the texture's standard deviations.
INDEPENDENT = 0.05  # Neighbouring residuals are alike, so each counts this much.
TURN_SLACK, SIDE_SLACK = np.radians(1.5), 0.2
SHORT = 2 * MM  # A shift much shorter than this has no direction to hold.
Motion = tuple[Array, Array]


@dataclass(frozen=True)
class Alignment:
    rotation: Array  # These take a point of the later frame into the earlier one.
    shift: Array
    likeness: float  # The correlation of the two textures.
    log_ratio: float  # Of the earlier frame's ranges to the later one's, at the same points.


def align(
    later: Sight, earlier: Sight, rotation: Array, shift: Array, scales: Array
) -> Alignment | None:
    """From the poses' `rotation` and `shift`, which the best of `scales` divides."""
    if min(len(level.features[1]) for level in later.levels) < FEWEST_POINTS:
        return None
    # From far enough back, any frame shrinks into the dark of the lumen, and seems to fit there.
    if not (scales := scales[np.linalg.norm(shift) < FARTHEST * later.typical_range * scales]).size:
        return None
    guesses = (_guess(later, earlier, rotation, shift / each) for each in scales)
    _, motion, (own, other) = max(guesses, key=lambda guess: guess[0])
    start = rotation, motion[1]
    motion = _refined(own, other, motion, start)
    if (own, other) == (later.levels[0], earlier.levels[0]):
        own, other = later.levels[1], earlier.levels[1]
    motion = _refined(own, other, motion, start)
    points, values = own.features
    moved = _moved(points, *motion)
    likeness = correlation(values, other.lattice.sample(other.texture, moved)[0])
    ratios = other.lattice.sample(other.ranges, moved)[0] / _lengths(moved)
    ratios = ratios[np.isfinite(ratios)]
    return Alignment(*motion, likeness, float(np.log(np.median(ratios)))) if likeness else None


def _moved(points: Array, rotation: Array, shift: Array) -> Array:
    return rotation.astype(np.float32) @ points + shift.astype(np.float32)[:, None]


def _guess(
    later: Sight, earlier: Sight, rotation: Array, shift: Array
) -> tuple[float, Motion, tuple[Level, Level]]:
    """The best small turn to add to a motion, how well it fits, and the levels to compare."""
    # A wall that was twice as far showed its texture half as large.
    points = later.levels[0].features[0][:, ::8]
    moved = _moved(points, rotation, shift)
    ahead = moved[2] > 0.5 * _lengths(moved)
    farther = np.mean((_lengths(moved) / _lengths(points))[ahead]) if ahead.any() else 1
    own, other = later.levels[int(farther < 1 / OCTAVE)], earlier.levels[int(farther > OCTAVE)]
    points, values = own.features
    seen = other.lattice.sample(other.texture, _moved(points[:, ::3], rotation, shift), NUDGES)
    counts = np.count_nonzero(seen == seen, axis=1)
    fits = cv2.patchNaNs(seen) @ values[::3] / np.sqrt(counts + FEWEST_POINTS / 3)
    across, down = NUDGES[fits.argmax()] / other.lattice.camera.fx
    turn = cv2.Rodrigues(np.array([-down, across, 0], float))[0]
    return float(fits.max()), (turn @ rotation, turn @ shift), (own, other)


def _lengths(points: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", points, points))


def _refined(own: Level, other: Level, motion: Motion, start: Motion) -> Motion:
    """Gauss-Newton steps with Cauchy's weights."""
    (points, values), (rotation, shift) = own.features, motion
    travel = np.linalg.norm(start[1]) + SHORT
    sideways = np.eye(3) - np.outer(start[1], start[1]) / (start[1] @ start[1] + 1e-12)
    prior = np.zeros((6, 6))
    prior[:3, :3], prior[3:, 3:] = np.eye(3) / TURN_SLACK**2, sideways / (SIDE_SLACK * travel) ** 2
    damping = np.diag([0, 0, 0, 1, 1, 1]) / travel**2
    for _ in range(ITERATIONS):
        turned = rotation.astype(np.float32) @ points
        moved = turned + shift.astype(np.float32)[:, None]
        seen = other.lattice.sample(other.target, moved)[0].T
        residual = seen[0] - values
        weight = INDEPENDENT / (OUTLIER**2 + residual * residual)
        lost = np.isnan(seen[1] + residual)
        seen[:, lost], residual[lost], weight[lost] = 0, 0, 0
        (x, y, z), (a, b, c) = turned, seen[1:] / _lengths(moved)
        jacobian = np.stack([y * c - z * b, z * a - x * c, x * b - y * a, a, b, c])
        weighted = jacobian * weight
        offset = np.concatenate([cv2.Rodrigues(rotation @ start[0].T)[0][:, 0], shift])
        step = -np.linalg.solve(
            weighted @ jacobian.T + prior + damping, weighted @ residual + prior @ offset
        )
        # Noise in the gradients makes every step too short.
        step *= 1.5
        rotation, shift = cv2.Rodrigues(step[:3])[0] @ rotation, shift + step[3:]
    return rotation, shift
