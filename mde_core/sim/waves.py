"""Smooth random fields."""

import numpy as np

from mde_core.utils.arrays import Array, normalized


def waves(points: Array, wavelength: float, rng: np.random.Generator, outputs: int = 1) -> Array:
    """Noise of unit variance at points (N, D), as (N, outputs), with features of about one size."""
    count = 12
    directions = normalized(rng.normal(size=(count, points.shape[1])))
    frequencies = directions * 2 * np.pi / (wavelength * rng.uniform(0.6, 1.6, (count, 1)))
    phases = (points @ frequencies.T + rng.uniform(0, 2 * np.pi, count)).astype(np.float32)
    return np.sin(phases) @ normalized(rng.normal(size=(outputs, count))).T * np.sqrt(2)
