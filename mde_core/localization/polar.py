"""Polar images of log range, which a roll of the scope only shifts. They describe whole views."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from mde_core.localization.observation import directions, wall_ranges
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

RINGS = np.radians([5.0, 11.0, 18.0, 26.0, 34.0, 43.0])
SPOKES = 24
UNIT = 10 * MM  # Keeps the logarithms near zero.
# How a frame differs from a view nearby, in log range: in scale, smoothly, and ray by ray.
SCALE_ERROR, SMOOTH_ERROR, RAY_ERROR = 0.3, 0.2, 0.45
SMOOTH_WIDTH = np.radians(35.0)

AZIMUTHS = np.arange(SPOKES) * 2 * np.pi / SPOKES
_ANGLES = RINGS[:, None, None] * np.stack([np.cos(AZIMUTHS), np.sin(AZIMUTHS)], axis=-1)
RAYS = directions(_ANGLES).reshape(-1, 3).astype(np.float32)


def polar_image(frame: DepthFrame) -> Array:
    """Return a frame's log range on the rings that its picture holds, as rings x spokes."""
    pixels, seen = _ring_pixels(frame.view)
    polar = np.log(wall_ranges(frame, pixels.ravel()) / UNIT)
    hidden = np.isnan(polar) | ~seen.ravel()
    if hidden.any():
        # What is hidden gets its most likely value, given the rest.
        rows = precision(len(pixels))[hidden]
        polar[hidden] = -np.linalg.solve(rows[:, hidden], rows[:, ~hidden] @ polar[~hidden])
    return np.asarray(polar.reshape(pixels.shape), np.float32)


@lru_cache
def precision(rings: int) -> Array:
    """Return the inverse covariance of the difference between a frame and a view nearby."""
    angles = _ANGLES[:rings].reshape(-1, 2)
    smooth = np.exp(-((length(angles[:, None] - angles) / SMOOTH_WIDTH) ** 2))
    covariance = SCALE_ERROR**2 + SMOOTH_ERROR**2 * smooth + RAY_ERROR**2 * np.eye(len(angles))
    return np.linalg.inv(covariance).astype(np.float32)


@lru_cache(maxsize=2)
def _ring_pixels(view: ModelView) -> tuple[Array, Array]:
    """The view's pixel for each spoke of the rings that it mostly holds, and whether it is seen."""
    inside = np.flatnonzero(view.rays[2] > 0)
    apart, nearest = KDTree(view.rays[:2].reshape(2, -1).T[inside]).query(_ANGLES)
    seen = apart < np.radians(2.0)
    rings = max(int((seen.mean(axis=1) > 0.6).sum()), 2)
    return inside[nearest[:rings]], seen[:rings]
