"""Light from lamps beside the lens: direct, mirrored by the wet wall, and bounced.

Vectors are 3 x N here, in the camera's frame and in centimetres, which suit float32.
"""

import numpy as np

from mde_core.sim.appearance import Appearance, Lamps
from mde_core.utils.arrays import Array

CENTIMETRE = 0.01
BOUNCE_SOURCES = 32
# Bounded batches keep the N x BOUNCE_SOURCES tables in the processor's cache.
BATCH = 4096


def _dot(a: Array, b: Array) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(_dot(vectors, vectors) + 1e-12)


def direct_light(
    points: Array, normal: Array, bumps: Array, appearance: Appearance, lit: Array | None = None
) -> tuple[Array, Array]:
    """The light that falls on each point, and the highlight that it mirrors to the lens.

    `lit` (lamps x N) is False in each lamp's shadow.
    """
    lamps, tissue = appearance.lamps, appearance.tissue
    to_lens = -_unit(points)
    matte, wet = _unit(normal + 0.35 * bumps), _unit(normal + bumps)
    irradiance, highlight = np.zeros((2, points.shape[1]), np.float32)
    for lamp, position in enumerate(np.array(lamps.positions, np.float32) / CENTIMETRE):
        offset = position[:, None] - points
        # A lamp has a size, so its light stays finite at the wall.
        squared = _dot(offset, offset) + 0.003
        to_lamp = offset / np.sqrt(squared)
        beam = np.maximum(-to_lamp[2], 0.03) ** lamps.beam
        arriving = beam * squared ** (-lamps.falloff / 2) / len(lamps.positions)
        if lit is not None:
            arriving *= lit[lamp]
        facing = np.maximum(_dot(matte, to_lamp) + lamps.softness, 0) / (1 + lamps.softness)
        irradiance += arriving * facing
        mirrored = tissue.shininess * (_dot(wet, _unit(to_lamp + to_lens)) - 1)
        highlight += arriving * np.exp(np.maximum(mirrored, -30))
    return irradiance, highlight * tissue.gloss


def bounce_rays(lamps: Lamps) -> Array:
    """Directions (N x 3) that each carry an equal share of the lamps' light."""
    index = np.arange(BOUNCE_SOURCES) + 0.5
    forward = (index / BOUNCE_SOURCES) ** (1 / (lamps.beam + 1))
    bearing = index * np.pi * (3 - np.sqrt(5))
    sideways = np.sqrt(1 - forward**2)
    return np.column_stack([sideways * np.cos(bearing), sideways * np.sin(bearing), forward])


def bounced_light(
    points: Array, normal: Array, sources: Array, source_normal: Array, appearance: Appearance
) -> Array:
    """Coloured light (3 x N) from lit patches of wall, which act as soft lamps without shadows."""
    spacing = 0.12 * _dot(sources, sources)[:, None] + 0.02
    source_squared = _dot(sources, sources)[:, None] + spacing
    source_height = _dot(sources, source_normal)[:, None]
    once, diffuse = np.zeros((2, points.shape[1]), np.float32)
    for start in range(0, points.shape[1], BATCH):
        batch = np.s_[start : start + BATCH]
        here, facing = points[:, batch], normal[:, batch]
        nearness = 1 / (source_squared + _dot(here, here) - 2 * sources.T @ here)
        received = np.maximum(sources.T @ facing - _dot(here, facing), 0)
        sent = np.maximum(source_normal.T @ here - source_height, 0)
        nearness *= nearness
        once[batch] = (received * sent * nearness).sum(axis=0)
        diffuse[batch] = spacing[:, 0] @ nearness
    colour = np.array(appearance.tissue.colour, np.float32)[:, None]
    share = 2 / (appearance.lamps.beam + 1) / BOUNCE_SOURCES * appearance.lamps.bounce
    # Later bounces arrive from all sides, redder each time.
    return share * colour * (once + colour / (1 - 0.6 * colour) * (0.5 * once + 0.6 * diffuse))
