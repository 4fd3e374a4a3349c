"""The wall's surface: mucosa that is fixed in the world, and blood, mucus and bubbles on it.

Secretions are thin or clear, so the depth stays the wall's. Vectors are 3 x N.
"""

import numpy as np
from scipy.special import ndtri

from mde_core.anatomy.raycast import Hits
from mde_core.sim.appearance import Clutter, Tissue
from mde_core.sim.noise import triplanar, waves
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.units import MM

TEXEL = 0.1 * MM
# Blood absorbs green and blue far more than red.
BLOOD = np.array([[0.3], [1.0], [0.9]], np.float32)


def surface_detail(
    hits: Hits, on_tumour: Array, points: Array, footprint: Array, tissue: Tissue
) -> tuple[Array, Array]:
    """Albedo and a disturbance of the normal, each 3 x N, at world `points` (3 x N)."""
    cartilage = hits.vertex_value
    texel = TEXEL * tissue.texture_scale
    mottle, grain, vessels, bump = triplanar(points / texel + tissue.texture_shift, hits.normal.T)
    # Detail finer than a pixel fades instead of aliasing.
    resolved = 1 / (1 + (footprint / (5 * texel)) ** 2)
    blood = tissue.mottle * mottle + resolved * (tissue.grain * grain + tissue.vessels * vessels)
    blood -= tissue.ring_pallor * cartilage
    colours = np.array([tissue.colour, tissue.tumour_colour], np.float32).T
    albedo = np.minimum(colours.take(on_tumour, axis=1) * np.exp(-BLOOD * blood), 0.95)
    return albedo, np.stack([bump, grain, bump * mottle]) * (tissue.bumps * resolved)


def add_secretions(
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


def add_bubbles(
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
