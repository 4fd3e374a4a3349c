"""Solves for pose and scale together, by Gauss-Newton on the log range of rays cast into the CT.

A pose's six coordinates are a shift, then a rotation about the CT's fixed axes.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.anatomy.raycast import Raycaster
from mde_core.localization.observation import Observation, observe
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame

# The errors of neighbouring rays are alike, so a frame is worth this many independent ones.
INDEPENDENT_RAYS = 40.0
OUTLIER = 1.5  # The Cauchy weight's width, in units of the noise.
NEARER_OUTLIER = 1.0  # The same for what lies in front of the CT's wall, such as a tumour.
SMOOTH_ERROR = 0.15  # The deviation of each smooth error's size, in log range.
RELIEF_ERROR = 0.04  # And that of the share by which the relief is too flat or too deep.
LEAST_NOISE = 0.01
GRAZING = 0.15  # The cosine below which the wall's slope no longer predicts the range.
NEAREST = 0.1 * MM
FARTHEST = 120 * MM  # Models see no farther, and a ray that leaves an open end counts as this.
LONGEST_SHIFT, LONGEST_TURN = 0.3, 0.25  # Of one step: in mean ranges, and in radians.
SCALE_SLACK = 0.15  # Added to the deviation that the model states, which is for scenes it knows.


@dataclass(frozen=True, eq=False)
class Fits:
    """One row for each start."""

    poses: Array  # H x 4 x 4, from the optical frame to the CT.
    log_scales: Array  # Of the factor that takes the model's depth to the CT's.
    noise: Array  # The robust size of the residuals, in log range.
    ranges: Array  # The geometric mean of the rays' lengths in the CT.
    costs: Array  # The frame's negative log likelihood, up to a constant.
    prior_costs: Array  # That of the move from the prior's mean.
    covariances: Array  # H x 7 x 7, of the pose and the log scale, given the frame and the prior.


def register(
    caster: Raycaster, seen: Observation, starts: Array, information: Array, steps: int
) -> Fits:
    """Refine H x 4 x 4 poses, under Gaussian priors that are centred on them.

    `information` holds the priors' inverse covariances, as 6 x 6 or H x 6 x 6. The unknowns are
    the pose, and then the model's errors: of scale, of relief, and the smooth ones.
    """
    deviations = np.full(1 + seen.smooth_errors.shape[1], SMOOTH_ERROR)
    deviations[:2] = np.hypot(seen.scale_deviation, SCALE_SLACK), RELIEF_ERROR
    count, size, rays = len(starts), 6 + len(deviations), len(seen.rays)
    prior = np.zeros((count, size, size))
    prior[:, :6, :6], prior[:, 6:, 6:] = information, np.diag(deviations**-2)
    jacobian = np.empty((count, size, rays), np.float32)
    jacobian[:, 6], jacobian[:, 7:] = -1, seen.smooth_errors.T
    error_fields, precision = jacobian[0, 6:], seen.deviation**-2
    log_range = seen.log_range + np.float32(seen.log_scale)

    poses, state = starts, np.zeros((count, size))
    cast = cast_log_ranges(caster, seen.rays, poses, jacobian)
    state[:, 6] = np.median(cast - log_range, axis=1)
    noise = np.median(np.abs(log_range - cast + state[:, 6:7]) / seen.deviation, axis=1)
    noise += LEAST_NOISE
    for step in range(1, steps + 1):
        residuals = log_range - cast - state[:, 6:].astype(np.float32) @ error_fields
        weights, noise = _weights(residuals, precision, noise)
        weighted = jacobian * (weights * np.float32(INDEPENDENT_RAYS / rays))[:, None]
        hessian = weighted @ jacobian.transpose(0, 2, 1) + prior
        gradient = weighted @ residuals[..., None] - prior @ state[..., None]
        change = _limited(np.linalg.solve(hessian, gradient)[..., 0], cast)
        poses = moved(poses, change[:, :6])
        if step < steps:
            state += change
            state[:, :6] = difference(poses, starts)
            cast = cast_log_ranges(caster, seen.rays, poses, jacobian)

    # The costs are those of the last cast, so they take no credit for a step that was not checked.
    refit = np.linalg.solve(hessian[:, 6:, 6:], gradient[:, 6:])[..., 0]
    residuals -= refit.astype(np.float32) @ error_fields
    noise = _weights(residuals, precision, noise)[1]
    error_costs = (((state[:, 6:] + refit) / deviations) ** 2).sum(axis=1) / 2
    return Fits(
        poses,
        seen.log_scale + state[:, 6] + change[:, 6],
        noise,
        np.exp(cast.mean(axis=1)),
        _costs(residuals, precision, noise) + error_costs,
        np.einsum("hi,hij,hj->h", state[:, :6], prior[:, :6, :6], state[:, :6]) / 2,
        np.linalg.inv(hessian)[:, :7, :7],
    )


def register_frame(
    caster: Raycaster, frame: DepthFrame, start: Array
) -> tuple[Array, float] | None:
    """Register one frame from a 4 x 4 pose within about 5 mm and 20 degrees of the right one.

    Return the pose and the factor for the frame's depth, or None if the frame shows too little.
    """
    if (seen := observe(frame, 1024)) is None:
        return None
    information = np.diag(np.repeat([10 * MM, 0.5], 3) ** -2)
    fits = register(caster, seen, start[None], information, steps=20)
    return fits.poses[0], float(np.exp(fits.log_scales[0]))


def moved(poses: Array, changes: Array) -> Array:
    """Apply H x 6 changes to H x 4 x 4 poses."""
    result = poses.copy()
    result[:, :3, 3] += changes[:, :3]
    # For so few rotations, a loop over OpenCV is several times faster than SciPy.
    turns = np.reshape([cv2.Rodrigues(turn)[0] for turn in changes[:, 3:]], (-1, 3, 3))
    result[:, :3, :3] = turns @ poses[:, :3, :3]
    return result


def difference(poses: Array, origins: Array) -> Array:
    """Return the H x 6 changes that take `origins` to `poses`."""
    turns = poses[:, :3, :3] @ origins[:, :3, :3].transpose(0, 2, 1)
    axes = (turns[:, [2, 0, 1], [1, 2, 0]] - turns[:, [1, 2, 0], [2, 0, 1]]) / 2
    sines = np.maximum(length(axes), 1e-12)
    angles = np.arctan2(sines, (np.einsum("hii->h", turns) - 1) / 2)
    return np.hstack([poses[:, :3, 3] - origins[:, :3, 3], axes * (angles / sines)[:, None]])


def cast_log_ranges(caster: Raycaster, rays: Array, poses: Array, jacobian: Array) -> Array:
    """Return the CT's H x N log ranges along N x 3 unit rays in the optical frame, from H poses.

    Their derivatives by pose are written into the first six rows of the H x K x N `jacobian`.
    """
    rays = rays @ poses[:, :3, :3].transpose(0, 2, 1).astype(np.float32)
    ranges, normals = caster.cast_bundles(poses[:, :3, 3], rays)
    cosines = np.einsum("hni,hni->hn", normals, rays)
    slopes = -cosines / (cosines**2 + np.float32(GRAZING**2)) * (ranges < FARTHEST)
    ranges = ranges.clip(NEAREST, FARTHEST)
    x, y, z = rays.transpose(2, 0, 1)
    a, b, c = normals.transpose(2, 0, 1) * slopes
    for row, value in enumerate(
        (a / ranges, b / ranges, c / ranges, y * c - z * b, z * a - x * c, x * b - y * a)
    ):
        jacobian[:, row] = value
    return np.asarray(np.log(ranges))


def _limited(changes: Array, cast: Array) -> Array:
    """Shorten the steps that would go beyond where the wall's slopes hold."""
    shifts = length(changes[:, :3]) / (LONGEST_SHIFT * np.exp(cast.mean(axis=1)))
    excess = np.maximum(shifts, length(changes[:, 3:6]) / LONGEST_TURN)
    return np.asarray(changes / np.maximum(excess, 1)[:, None])


def _widths(residuals: Array, noise: Array) -> Array:
    """Return the squared widths of the Cauchy weights."""
    sides = np.where(residuals < 0, np.float32(NEARER_OUTLIER**2), np.float32(OUTLIER**2))
    return np.asarray(sides * (noise**2).astype(np.float32)[:, None])


def _weights(residuals: Array, precision: Array, noise: Array) -> tuple[Array, Array]:
    """Return each ray's weight, and a better estimate of the noise."""
    squares = residuals**2 * precision
    widths = _widths(residuals, noise)
    inliers = widths / (widths + squares)
    noise = np.sqrt(2 * (inliers * squares).mean(axis=1) + LEAST_NOISE**2)
    return inliers * precision / (noise**2).astype(np.float32)[:, None], noise


def _costs(residuals: Array, precision: Array, noise: Array) -> Array:
    """The noise is fitted too, so differences of cost mean the same with a poorer model."""
    widths = _widths(residuals, noise)
    tails = (widths * np.log1p(residuals**2 * precision / widths)).mean(axis=1) / noise**2
    return np.asarray(INDEPENDENT_RAYS * (np.log(noise) + tails))
