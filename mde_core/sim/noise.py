"""Procedural noise: smooth random fields, and a tile of the mucosa's patterns."""

from functools import cache

import cv2
import numpy as np

from mde_core.utils.arrays import Array, normalized

TILE = 512  # Texels on a side.


def waves(points: Array, wavelength: float, rng: np.random.Generator, outputs: int = 1) -> Array:
    """Noise of unit variance at points (N, D), as (N, outputs), with features of about one size."""
    count = 12
    directions = normalized(rng.normal(size=(count, points.shape[1])))
    frequencies = directions * 2 * np.pi / (wavelength * rng.uniform(0.6, 1.6, (count, 1)))
    phases = (points @ frequencies.T + rng.uniform(0, 2 * np.pi, count)).astype(np.float32)
    return np.sin(phases) @ normalized(rng.normal(size=(outputs, count))).T * np.sqrt(2)


def triplanar(texels: Array, normal: Array) -> Array:
    """Sample the tile along each axis, and blend by the normal (3 x N).

    The result is 4 x N: mottle, grain, vessels and bumps.
    """
    count = texels.shape[1]
    weights = np.square(np.square(normal))
    weights /= weights.sum(axis=0) + 1e-12
    # OpenCV limits the side of a map, so the points are folded into rows.
    wrapped = texels - TILE * np.floor(texels / TILE)
    folded = np.pad(wrapped, ((0, 0), (0, -count % 1024))).reshape(3, -1, 1024)
    layers = np.zeros((4, count), np.float32)
    for axis in range(3):
        seen = cv2.remap(_tile(), folded[axis - 1], folded[axis - 2], cv2.INTER_LINEAR)
        layers += seen.reshape(-1, 4)[:count].T * weights[axis]
    return layers


@cache
def _tile() -> Array:
    rng = np.random.default_rng(0)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TILE), np.fft.fftfreq(TILE)))

    def noise(size: float) -> Array:
        spectrum = np.fft.rfft2(rng.normal(size=(TILE, TILE))) * np.exp(-((frequency * size) ** 2))
        field = np.fft.irfft2(spectrum)
        return (field - field.mean()) / field.std()

    def vessels(spacing: float, width: float) -> Array:
        """Winding lines where a noise crosses zero, shown in patches."""
        field = noise(spacing) + 0.12 * noise(spacing / 5)
        distance = field / (np.hypot(*np.gradient(field)) + 1e-6)
        return np.exp(-((distance / width) ** 2)) * np.clip(noise(spacing) + 0.2, 0, 1)

    layers = [
        0.8 * noise(110) + 0.5 * noise(35),
        noise(9),
        1.3 * vessels(130, 2.2) + 0.8 * vessels(55, 1.1),
        noise(14),
    ]
    tile = np.stack(layers, axis=-1).astype(np.float32)
    return np.pad(tile, ((0, 2), (0, 2), (0, 0)), mode="wrap")
