"""The array type, and vector helpers that work on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def normalized(vectors: Array) -> Array:
    return vectors / np.maximum(length(vectors), 1e-20)[..., None]


def pixel_grid(width: int, height: int) -> Array:
    """The (x, y) of every pixel centre, as height x width x 2."""
    return np.stack(np.meshgrid(np.arange(float(width)), np.arange(float(height))), axis=-1)
