"""A robust fit of a circle, or of the ellipse that it becomes where pixels are not square."""

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.area import Circle

MIN_POINTS = 25
MAX_STRETCH = 1.6


def fit_circle(points: Array, tolerance: float, stretched: bool) -> Circle | None:
    """RANSAC with a fixed seed, so that a frame always gives the same answer."""
    if len(points) < MIN_POINTS:
        return None
    # x^2 + y^2 = a x + b y + c + d y^2 is linear in its unknowns, and a circle has d = 0.
    x, y = points.T
    terms = np.column_stack([x, y, np.ones_like(x), y**2 * stretched])
    squares = x**2 + y**2

    def circles(solutions: Array) -> tuple[Array, Array]:
        a, b, c, d = solutions.T[..., None]
        squeeze = np.clip(1 - d, MAX_STRETCH**-2, MAX_STRETCH**2)
        cx, cy = a / 2, b / (2 * squeeze)
        radius = np.sqrt(np.abs(c + cx**2 + squeeze * cy**2))
        misses = np.abs(np.sqrt((x - cx) ** 2 + squeeze * (y - cy) ** 2) - radius)
        return np.hstack([cx, cy, radius, radius / np.sqrt(squeeze)]), misses < tolerance

    draws = np.random.default_rng(0).integers(len(points), size=(48, 3 + stretched))
    _, near = circles((np.linalg.pinv(terms[draws]) @ squares[draws, None])[..., 0])
    inliers = near[near.sum(axis=1).argmax()]
    for _ in range(2):
        if inliers.sum() < MIN_POINTS:
            return None
        solution = np.linalg.lstsq(terms[inliers], squares[inliers], rcond=None)[0]
        (circle,), (inliers,) = circles(solution[None])
    cx, cy, rx, ry = circle.tolist()
    return cx, cy, rx, ry
