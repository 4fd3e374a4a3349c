"""Direct image alignment: the motion between two frames, from their textures and ranges.

It is inverse compositional, so a keyframe's Jacobian serves all the frames that follow. A motion is
the 4 x 4 transform from the keyframe's points to the frame's, in the keyframe's own lengths.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.odometry.pyramid import FEWEST_POINTS, ImagePyramid, PyramidLevel, lengths, ncc
from mde_core.utils.arrays import Array, pixel_grid

SEARCH_OFFSETS = 1.7 * (pixel_grid(7, 7).reshape(-1, 2) - 3).astype(np.float32)  # In pixels.
SEARCH_POINTS = 200
OCTAVE, FARTHEST = 1.5, 2.5
ITERATIONS, CONVERGED = 4, 0.15  # For each level, and a step in its pixels.
CAUCHY_SCALE = 0.5  # In the texture's standard deviations.
DAMPING = 1 / 0.01**2  # A step in radians, or in median ranges, counts against it.
SHAPE_STIFFNESS = 20 / 0.035**2  # Each mode is about 3.5% off, and 20 residuals count as one.
MOST_TRUST = 1.5  # A point counts as its range in median ranges, up to this.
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
    motion, _ = _refine(source, target, guess, keyframe.median_range)
    if (source, target) == (keyframe.levels[0], frame.levels[0]):
        source, target = keyframe.levels[1], frame.levels[1]
    modes = keyframe.shape_modes(source.template.points)
    motion, shape = _refine(source, target, motion, keyframe.median_range, modes)
    points, values, _ = source.template
    seen = target.ray_table.sample(
        target.texture, _transform(points * np.exp(shape @ modes), motion)
    )
    ratios = _log_range_ratios(frame, keyframe, motion, shape)
    if len(ratios) < FEWEST_POINTS or not (score := ncc(values, seen[0])):
        return None
    low, median, high = ratios[len(ratios) * np.arange(1, 4) // 4].tolist()
    mean = float(ratios.clip(median - OUTLYING, median + OUTLYING).mean())
    return Alignment(motion, score, len(ratios) / keyframe.cloud.shape[1], mean, high - low)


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
    points = keyframe.cloud[:, ::5]
    moved = _transform(points, motion)
    ranges = lengths(moved)
    ahead = moved[2] > 0.5 * ranges
    farther = np.mean((ranges / lengths(points))[ahead]) if ahead.any() else 1
    return keyframe.levels[int(farther < 1 / OCTAVE)], frame.levels[int(farther > OCTAVE)]


def _refine(
    source: PyramidLevel,
    target: PyramidLevel,
    motion: Array,
    reach: float,
    modes: Array | None = None,
) -> tuple[Array, Array]:
    """Refine a motion by Gauss-Newton steps with Cauchy weights. `reach` is a typical range.

    With K x N `modes` of the template's log ranges, also find how much of each the parallax asks
    for. Otherwise the model's errors of shape would pass for motion, and make the scale drift.
    """
    points, values, rigid = source.template
    modes = rigid[:0] if modes is None else modes
    units, shape = np.repeat([1, 1 / reach], 3), np.zeros(len(modes), np.float32)
    stiffness = np.diag(np.concatenate([DAMPING * units**2, [SHAPE_STIFFNESS] * len(modes)]))
    # A point that lies farther away moves as it would in a shorter motion.
    parallax = (motion[:3, 3] @ motion[:3, :3]).astype(np.float32) @ rigid[3:]
    jacobian = np.vstack([rigid, -parallax * modes])
    # A near wall is smooth, and what shows on it is mostly shading and noise that do not move.
    trust = np.minimum(lengths(points) / np.float32(reach), np.float32(MOST_TRUST))
    for _ in range(ITERATIONS):
        moved = _transform(points * np.exp(shape @ modes) if shape.any() else points, motion)
        residual = target.ray_table.sample(target.texture, moved)[0] - values
        weighted = jacobian * cv2.patchNaNs(trust / (CAUCHY_SCALE**2 + residual * residual))
        gradient = OVERSHOOT * (weighted @ cv2.patchNaNs(residual))
        gradient[6:] += SHAPE_STIFFNESS * shape
        hessian = weighted @ jacobian.T + stiffness
        step = -cv2.solve(hessian, gradient[:, None].astype(float))[1][:, 0]
        motion, shape = motion @ _exp(step[:6]), shape + step[6:].astype(np.float32)
        if np.abs(step[:6] * units).max() * source.ray_table.camera.fx < CONVERGED:
            break
    return motion, shape


def _log_range_ratios(
    frame: ImagePyramid, keyframe: ImagePyramid, motion: Array, shape: Array
) -> Array:
    """Return the sorted ratios of the keyframe's ranges to the frame's, where both see the wall."""
    moved = _transform(keyframe.cloud * np.exp(shape @ keyframe.cloud_modes), motion)
    finest = frame.levels[-1]
    ratios = lengths(moved) / finest.ray_table.sample(finest.ranges, moved)[0]
    seen = np.flatnonzero(ratios > 0)
    ratios, moved = ratios[seen], moved.take(seen, axis=1)
    # The model makes much the same errors of shape in the next frames.
    return np.sort(np.log(ratios) - shape @ frame.shape_modes(moved / ratios))


def _exp(step: Array) -> Array:
    """Return the 4 x 4 transform of a small turn and a small move."""
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[:3])[0], step[3:]
    return motion


def _transform(points: Array, motion: Array) -> Array:
    motion = motion.astype(np.float32)
    return motion[:3, :3] @ points + motion[:3, 3:]
