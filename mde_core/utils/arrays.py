"""The array type, and vector helpers that work on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rectangle = tuple[int, int, int, int]  # x, y, width, height
MAX_SIDE = 8192  # Of any picture, in pixels.


def length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def normalized(vectors: Array) -> Array:
    return vectors / np.maximum(length(vectors), 1e-20)[..., None]


def arc_lengths(polyline: Array) -> Array:
    """The way from the first point to each point."""
    return np.concatenate([[0], np.cumsum(length(np.diff(polyline, axis=0)))])


def interpolated(at: Array, knots: Array, vectors: Array) -> Array:
    """`np.interp` for one vector at each knot."""
    return np.stack([np.interp(at, knots, axis) for axis in vectors.T], axis=-1)


def pixel_grid(width: int, height: int) -> Array:
    """The (x, y) of every pixel centre, as height x width x 2."""
    return np.stack(np.meshgrid(np.arange(float(width)), np.arange(float(height))), axis=-1)
