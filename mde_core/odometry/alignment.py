"""Direct image alignment: the motion between two frames, from their textures and ranges.

It is inverse compositional, so a keyframe's Jacobian serves all the frames that follow. A motion is
the 4 x 4 transform from the keyframe's points to the frame's, in the keyframe's own lengths.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.odometry.pyramid import FEWEST_POINTS, ImagePyramid, PyramidLevel, ncc
from mde_core.utils.arrays import Array, pixel_grid

SEARCH_OFFSETS = 1.7 * (pixel_grid(7, 7).reshape(-1, 2) - 3).astype(np.float32)  # In pixels.
SEARCH_POINTS = 200
OCTAVE, FARTHEST = 1.5, 2.5
ITERATIONS, CONVERGED = 4, 0.1  # For each level, and a step in its pixels.
CAUCHY_SCALE = 0.5  # In the texture's standard deviations.
DAMPING = 1 / 0.01**2  # A step in radians, or in median ranges, counts against it.
OUTLYING = 0.15  # A log ratio of ranges this far from the median is at an occlusion.
OVERSHOOT = 1.5  # Noise in the gradients makes every step too short.


@dataclass(frozen=True)
class Alignment:
    """A motion, and how well the two frames agree under it."""

    motion: Array
    ncc: float
    overlap: float  # The share of the keyframe's points that the frame sees.
    log_range_ratio: float  # Of the keyframe's ranges to the frame's, at the same points.
    shape_gap: float  # The interquartile range of that over the points.


def align(frame: ImagePyramid, keyframe: ImagePyramid, guess: Array) -> Alignment | None:
    """Refine a motion, coarse to fine. None means that the frames overlap too little."""
    source, target = _levels(frame, keyframe, guess)
    motion = _refine(source, target, guess, keyframe.median_range)
    if (source, target) == (keyframe.levels[0], frame.levels[0]):
        source, target = keyframe.levels[1], frame.levels[1]
    motion = _refine(source, target, motion, keyframe.median_range)
    points, values, _ = source.template
    seen = target.ray_table.sample(target.texture, _transform(points, motion))[0]
    moved = _transform(keyframe.levels[0].cloud, motion)
    ratios = _lengths(moved) / target.ray_table.sample(target.ranges, moved)[0]
    ratios = np.sort(np.log(ratios[ratios > 0]))
    if len(ratios) < FEWEST_POINTS or not (score := ncc(values, seen)):
        return None
    low, median, high = ratios[len(ratios) * np.arange(1, 4) // 4].tolist()
    mean = float(ratios.clip(median - OUTLYING, median + OUTLYING).mean())
    return Alignment(motion, score, len(ratios) / moved.shape[1], mean, high - low)


def search(frame: ImagePyramid, keyframe: ImagePyramid, guesses: list[Array]) -> Array | None:
    """Return the guess that fits best, with the best small turn added to it."""
    best, best_score = None, 0.0
    for guess in guesses:
        # From far enough back, any frame shrinks into the dark of the lumen, and seems to fit.
        if np.linalg.norm(guess[:3, 3]) > FARTHEST * keyframe.median_range:
            continue
        source, target = _levels(frame, keyframe, guess)
        points, values, _ = source.template
        stride = max(1, len(values) // SEARCH_POINTS)
        moved = _transform(points[:, ::stride], guess)
        seen = target.ray_table.sample(target.texture, moved, SEARCH_OFFSETS)
        counts = np.count_nonzero(seen == seen, axis=1)
        scores = cv2.patchNaNs(seen) @ values[::stride] / np.sqrt(counts + FEWEST_POINTS / 2)
        if scores.max() > best_score:
            across, down = SEARCH_OFFSETS[scores.argmax()] / target.ray_table.camera.fx
            best, best_score = _exp(np.array([-down, across, 0, 0, 0, 0])) @ guess, scores.max()
    return best


def _levels(
    frame: ImagePyramid, keyframe: ImagePyramid, motion: Array
) -> tuple[PyramidLevel, PyramidLevel]:
    """Choose the levels to compare: a wall that is twice as far shows its texture half as large."""
    points = keyframe.levels[0].cloud[:, ::5]
    moved = _transform(points, motion)
    lengths = _lengths(moved)
    ahead = moved[2] > 0.5 * lengths
    farther = np.mean((lengths / _lengths(points))[ahead]) if ahead.any() else 1
    return keyframe.levels[int(farther < 1 / OCTAVE)], frame.levels[int(farther > OCTAVE)]


def _refine(source: PyramidLevel, target: PyramidLevel, motion: Array, reach: float) -> Array:
    """Refine a motion by Gauss-Newton steps with Cauchy weights. `reach` is a typical range."""
    points, values, jacobian = source.template
    units = np.repeat([1, 1 / reach], 3)
    damping = np.diag(DAMPING * units**2)
    for _ in range(ITERATIONS):
        residual = target.ray_table.sample(target.texture, _transform(points, motion))[0] - values
        weighted = jacobian * cv2.patchNaNs(1 / (CAUCHY_SCALE**2 + residual * residual))
        gradient = weighted @ cv2.patchNaNs(residual)
        step = -OVERSHOOT * np.linalg.solve(weighted @ jacobian.T + damping, gradient)
        motion = motion @ _exp(step)
        if np.abs(step * units).max() * source.ray_table.camera.fx < CONVERGED:
            break
    return motion


def _exp(step: Array) -> Array:
    """Return the 4 x 4 transform of a small turn and a small move."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[:3])[0], step[3:]
    return motion


def _transform(points: Array, motion: Array) -> Array:
    motion = motion.astype(np.float32)
    return motion[:3, :3] @ points + motion[:3, 3:]


def _lengths(points: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", points, points))
