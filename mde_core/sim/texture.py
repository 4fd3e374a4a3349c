"""Mucosa: mottling, vessels and fine bumps, fixed in the world so that they move with the wall."""

from functools import cache

import cv2
import numpy as np

from mde_core.anatomy.raycast import Hits
from mde_core.sim.look import Tissue
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

TILE = 512
TEXEL = 0.1 * MM
# Blood absorbs green and blue far more than red.
BLOOD = np.array([[0.3], [1.0], [0.9]], np.float32)


def surface_detail(
    hits: Hits, points: Array, footprint: Array, tissue: Tissue
) -> tuple[Array, Array]:
    """Albedo and a disturbance of the normal, each 3 x N, at world `points` (3 x N)."""
    texel = TEXEL * tissue.texture_scale
    mottle, grain, vessels, bump = _triplanar(points / texel + tissue.texture_shift, hits.normal.T)
    # Detail finer than a pixel fades instead of aliasing.
    resolved = 1 / (1 + (footprint / (5 * texel)) ** 2)
    blood = tissue.mottle * mottle + resolved * (tissue.grain * grain + tissue.vessels * vessels)
    blood -= tissue.ring_pallor * hits.cartilage
    colours = np.array([tissue.colour, tissue.tumour_colour], np.float32).T
    albedo = np.minimum(colours.take(hits.on_tumour, axis=1) * np.exp(-BLOOD * blood), 0.95)
    return albedo, np.stack([bump, grain, bump * mottle]) * (tissue.bumps * resolved)


def _triplanar(texels: Array, normal: Array) -> Array:
    """The tile's layers (4 x N), projected along each axis and blended by the normal."""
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
