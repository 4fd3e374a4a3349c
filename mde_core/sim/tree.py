"""A seeded bronchial tree with adult dimensions, in LPS metres."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import trimesh

from mde_core.anatomy.meshes import isosurface, mask_surface
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM

THINNEST = 1.25 * MM
POSTERIOR = np.array([0.0, 1.0, 0.0])

# name: (parent, heading, length in mm, radius as a share of the trachea's). The shares lie near
# those of Horsfield et al. (1971), and each branch is wider at its mouth.
CENTRAL_AIRWAYS = {
    "right main": ("trachea", (-0.55, 0.05, -0.85), 24, 0.74),
    "left main": ("trachea", (0.72, 0.12, -0.68), 50, 0.63),
    "right upper": ("right main", (-0.95, 0.0, 0.2), 17, 0.47),
    "intermedius": ("right main", (-0.35, 0.12, -0.93), 27, 0.56),
    "right middle": ("intermedius", (-0.45, -0.7, -0.55), 18, 0.33),
    "right lower": ("intermedius", (-0.35, 0.3, -0.9), 14, 0.44),
    "left upper": ("left main", (0.92, -0.3, 0.1), 15, 0.49),
    "left lower": ("left main", (0.42, 0.35, -0.85), 17, 0.47),
}


@dataclass(frozen=True)
class Branch:
    start: Array
    heading: Array
    length: float
    radius: float
    mouth_radius: float
    flatness: float = 0.0  # How far the back wall cuts in, as a share of the radius.

    def child(self, heading: Array, length: float, radius: float, flatness: float = 0) -> "Branch":
        mouth = 0.5 * (radius + self.radius)
        return Branch(self.end, normalized(heading), length, radius, mouth, flatness)

    @property
    def end(self) -> Array:
        return self.start + self.heading * self.length


def procedural_surface(rng: np.random.Generator) -> trimesh.Trimesh:
    """Smooth like a living wall, or with the traces of voxels like a phantom printed from CT."""
    from_ct = rng.random() < 0.6
    voxel = np.full(3, 0.65 * MM)
    if from_ct:
        voxel = np.array([across := rng.uniform(0.55, 0.85), across, rng.uniform(0.5, 1.3)]) * MM
    branches = list(_grow(rng))
    boxes = np.array([_bounds(branch) for branch in branches])
    origin = boxes[:, 0].min(axis=0)
    corners = np.rint((boxes - origin) / voxel).astype(int)
    field = np.full(corners[:, 1].max(axis=0), -4 * MM, np.float32)
    blend = rng.uniform(0.4, 2.0) * MM
    for branch, (low, high) in zip(branches, corners, strict=True):
        box = tuple(map(slice, low, high))
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * voxel + (origin - branch.start)
        inside = _depth_inside(branch, offsets.astype(np.float32), rng)
        field[box] = _smooth_maximum(field[box], inside, blend)  # Rounds each carina.
    if from_ct:
        return mask_surface(field > 0, np.diag(voxel), origin)
    return isosurface(field, np.diag(voxel), origin)


def _grow(rng: np.random.Generator) -> Iterator[Branch]:
    radius = rng.uniform(8.0, 10.0) * MM
    flatness = rng.uniform(0.02, 0.4)
    down = normalized(np.array([0, 0.15, -1]) + rng.normal(0, 0.05, 3))
    named = {
        "trachea": Branch(np.zeros(3), down, rng.uniform(90, 120) * MM, radius, radius, flatness)
    }
    calibre = np.exp(rng.normal(0, 0.06))  # A wide trachea need not mean wide bronchi.
    for name, (parent, heading, span, share) in CENTRAL_AIRWAYS.items():
        named[name] = named[parent].child(
            heading + rng.normal(0, 0.1, 3),
            span * MM * rng.uniform(0.8, 1.2),
            radius * share * calibre * rng.uniform(0.88, 1.12),
            flatness * rng.uniform(0.3, 1) * (share > 0.5),
        )
    yield from named.values()
    parents = {parent for parent, *_ in CENTRAL_AIRWAYS.values()}
    for name, branch in named.items():
        if name not in parents:
            yield from _divide(branch, rng.normal(size=3), rng)


def _divide(parent: Branch, previous_plane: Array, rng: np.random.Generator) -> Iterator[Branch]:
    """Descendants, each fork turned about a quarter from the last."""
    side = normalized(np.cross(parent.heading, previous_plane + rng.normal(0, 0.3, 3)))
    daughters = [(side, rng.uniform(0.74, 0.9)), (-side, rng.uniform(0.58, 0.8))]
    if rng.random() < 0.2:
        daughters.append((np.cross(parent.heading, side), rng.uniform(0.55, 0.7)))
    for direction, share in daughters:
        # The thinner daughter turns away more.
        angle = np.radians(rng.normal(95 - 85 * share, 6))
        radius = parent.radius * share
        heading = parent.heading * np.cos(angle) + direction * np.sin(angle)
        branch = parent.child(heading, radius * rng.uniform(3, 6) + 2 * MM, radius)
        yield branch
        if radius > THINNEST / 0.7:
            yield from _divide(branch, side, rng)


def _bounds(branch: Branch) -> Array:
    ends = np.array([branch.start, branch.end])
    margin = 1.5 * branch.mouth_radius + 0.06 * branch.length + 2 * MM
    return np.array([ends.min(axis=0) - margin, ends.max(axis=0) + margin])


def _depth_inside(branch: Branch, offsets: Array, rng: np.random.Generator) -> Array:
    """Roughly the distance to the branch's wall, negative outside it."""
    back = normalized(POSTERIOR - branch.heading * (POSTERIOR @ branch.heading))
    frame = np.array([np.cross(back, branch.heading), back, branch.heading], np.float32)
    x, y, z = np.moveaxis(offsets @ frame.T, -1, 0)
    along = z.clip(0, branch.length)
    bow = np.sin(np.pi * along / branch.length) * branch.length
    x, y = x - bow * rng.uniform(-0.06, 0.06), y - bow * rng.uniform(-0.04, 0.04)
    flare = (branch.mouth_radius - branch.radius) * np.exp(-along / (1.2 * branch.radius))

    def drift(amount: float) -> Array:
        """A slow change along the branch, as no airway is an even pipe."""
        wavelength = rng.uniform(4, 12) * branch.radius
        return amount * rng.random() * np.sin(2 * np.pi * (along / wavelength + rng.random()))

    radius = (branch.radius + flare) * (1 + drift(0.07))
    oval = rng.uniform(0.9, 1.12) + drift(0.08)
    # Blunt ends leave the shape of a fork to the daughters.
    inside = radius - length(
        np.stack([x * oval, y / oval + x * drift(0.15), 1.8 * (z - along)], axis=-1)
    )
    if branch.flatness:
        wall = radius * (1 - branch.flatness) + rng.uniform(-0.15, 0.1) * x**2 / radius - y
        inside = -_smooth_maximum(-inside, -wall, 0.3 * branch.radius)
    return inside


def _smooth_maximum(a: Array, b: Array, blend: float) -> Array:
    """The larger of the two, rounded off where they are within `blend` of each other."""
    return np.maximum(a, b) + np.maximum(blend - np.abs(a - b), 0) ** 2 / (4 * blend)
