"""Blood, mucus and bubbles. They are thin or clear, so the depth stays the wall's.

Vectors are 3 x N.
"""

import numpy as np
from scipy.special import ndtri

from mde_core.sim.clutter import Clutter
from mde_core.sim.waves import waves
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.units import MM


def stained(
    albedo: Array, bumps: Array, world: Array, clutter: Clutter, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The wall's albedo and bumps under pools of blood and mucus."""
    blood = rng.uniform(0.2, 0.65) * np.array([1, *[rng.uniform(0.03, 0.2)] * 2])
    mucus = rng.uniform(0.65, 0.92) * np.array([1, rng.uniform(0.85, 1), rng.uniform(0.5, 0.95)])
    for share, colour in ((clutter.blood, blood), (clutter.mucus, mucus)):
        if not share:
            continue
        size = rng.uniform(5, 25) * MM
        ripples = waves(world.T, size / 4, rng, 4).T
        level = 0.93 * waves(world.T, size, rng)[:, 0] + 0.35 * ripples[3] - ndtri(1 - share)
        cover = (level / rng.uniform(0.08, 0.8)).clip(0, 1) * rng.uniform(0.6, 1)
        albedo = albedo + cover * (colour[:, None] - albedo)
        bumps = bumps + cover * (0.15 * ripples[:3] - bumps)
    return albedo.astype(np.float32), bumps.astype(np.float32)


def frothy(
    light: Array, rays: Array, distance: Array, count: int, rng: np.random.Generator
) -> Array:
    """A cluster of bubbles on the wall, each with a pale rim and the lamps' mirror image."""
    site = rng.integers(len(distance))
    near = np.flatnonzero(rays[:, site] @ rays > np.cos(rng.uniform(0.1, 0.5)))
    light = light.copy()
    for centre in rng.choice(near, count):
        radius = min(rng.uniform(0.45, 1.1) ** 2 * MM / float(distance[centre]), 0.25)
        inside = np.flatnonzero(rays[:, centre] @ rays > np.cos(radius))
        offsets = (rays[:, inside] - rays[:, centre, None]) / radius
        rim = np.exp(-(((1 - np.linalg.norm(offsets, axis=0)) / 0.2) ** 2))
        glint = offsets - 0.2 * normalized(rng.normal(size=3))[:, None]
        sheen = 0.1 + 0.7 * rim + 4 * np.exp(-30 * (glint**2).sum(axis=0))
        light[:, inside] += light[0, centre] * sheen - 0.35 * rim * light[:, inside]
    return light
